"""Find the likeliest whole answers, and each one's exact probability under several settings.

The search multiplies the sampler's own probabilities down the token tree, likeliest branch
first. Each figure is a lower bound, which might still gain the mass that was not followed.
"""

import heapq
import itertools
from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dial import defaults
from dial.engine.engine import Engine
from dial.engine.labels import EXHAUSTIVE
from dial.engine.row import LogitsRow
from dial.engine.run import Run, ban_refusal
from dial.engine.run_state import RunState
from dial.errors import InputError
from dial.jsonio import Json
from dial.sampling import cuts
from dial.sampling.sampler import Sampler

Mass = NDArray[np.float64]  # one probability for each setting
Tokens = tuple[int, ...]
Branch = tuple[Tokens, Mass]  # the start of an answer, and its probability

_MAX_BATCH = 16
_WORTH_FINISHING = 0.1  # of the probability of the last answer listed
_NEGLIGIBLE = 1e-6
_ENDINGS_PER_TOKEN = 32  # of the budget; a whole answer costs no decode, but is not free


@dataclass(frozen=True)
class Odds:
    """The report of a `Search`. Each list of floats has a probability for each sampler."""

    samplers: Sequence[Sampler]
    answers: list[tuple[str, list[float]]]
    rest: list[float]
    """The probability of all the answers that are not listed."""
    unexplored: list[float]
    """The part of the rest that the search did not follow to its end."""
    reasoning: str = ""
    """What a reasoning model thought first. The odds are of the answers that follow it."""

    def to_json(self) -> Json:
        return {
            "settings": [sampler.to_json() for sampler in self.samplers],
            "answers": [{"text": text, "p": p} for text, p in self.answers],
            "rest": self.rest,
            "unexplored": self.unexplored,
            **({"reasoning": self.reasoning} if self.reasoning else {}),
        }


class Search:
    """The study that finds the likeliest `answers`, decoding at most `budget` tokens.

    `run` gives the prompt, the token limit, the stop strings and the constraint.
    """

    def __init__(
        self, engine: Engine, run: Run, samplers: Sequence[Sampler], answers: int, budget: int
    ) -> None:
        for name, value in (("answers", answers), ("budget", budget)):
            if not 1 <= value <= defaults.MAX_BUDGET:
                raise InputError(f"{name} must be from 1 to {defaults.MAX_BUDGET:,}, not {value}.")
        if run.ban:
            raise ban_refusal("odds, which are computed and not sampled")
        self._engine = engine
        self._samplers = [engine.check_sampler(sampler) for sampler in samplers]
        self._start = engine.at_answer(run)
        self._wanted = answers
        self.total = budget
        self._found: defaultdict[str, Mass] = defaultdict(lambda: np.zeros(len(samplers)))
        self._frontier: list[tuple[float, int, Tokens, Mass, Iterator[Branch]]] = []
        """A heap of the branches to follow, likeliest first, each with its later siblings."""
        # Follow few enough at a time that the budget takes the first of them to its end.
        longest = self._start.run.max_tokens - self._start.position
        self._batch_size = max(1, min(_MAX_BATCH, budget // longest))
        self._order = itertools.count()
        self._endings_left = _ENDINGS_PER_TOKEN * budget + answers

    def work(self) -> Generator[None, None, None]:
        """Search, yielding once for each token of the budget."""
        tree, vocabulary = self._engine.tree, self._engine.info.vocabulary
        start = self._start.prefix
        spent = 0
        batch: list[Branch] = [((), np.ones(len(self._samplers)))]
        while batch and spent < self.total:
            batch = batch[: self.total - spent]
            branches = {start.along(path): (path, mass) for path, mass in batch}
            prefixes = list(branches)
            soon = [start.along(path) for _, _, path, _, _ in self._frontier[: 4 * _MAX_BATCH]]
            count = tree.count_fitting(prefixes[: tree.width])
            batch = [branches[prefix] for prefix in prefixes[count:]]
            floor = self._floor() * _WORTH_FINISHING
            for prefix, logits in tree.logits(prefixes[:count], later=soon):
                children = self._children(*branches[prefix], LogitsRow(logits, vocabulary))
                # Follow the favourite on to a whole answer, while that could still be listed.
                if favourite := next(children, None):
                    path, mass = favourite
                    if mass.max() < floor:
                        children = itertools.chain([favourite], children)
                    elif not self._record_if_ended(path, mass):
                        batch.append(favourite)
                self._push(children)
            spent += count
            self._top_up(batch)
            yield from itertools.repeat(None, count)

    def _top_up(self, batch: list[Branch]) -> None:
        """Fill the batch with the likeliest branches of the frontier."""
        while self._frontier and len(batch) < self._batch_size and self._endings_left > 0:
            _, _, path, mass, siblings = heapq.heappop(self._frontier)
            if mass.max() < _NEGLIGIBLE and len(self._found) >= self._wanted:
                self._endings_left = 0  # nothing that is left is worth following
            elif not self._record_if_ended(path, mass):
                batch.append((path, mass))
            self._push(siblings)

    def _push(self, siblings: Iterator[Branch]) -> None:
        """Put the first of these on the frontier. The next joins when that one leaves."""
        if first := next(siblings, None):
            path, mass = first
            heapq.heappush(self._frontier, (-mass.max(), next(self._order), path, mass, siblings))

    def _state(self, path: Tokens) -> RunState:
        state = self._start.fork()
        for token in path:
            state.take(token)
        return state

    def _record_if_ended(self, path: Tokens, mass: Mass) -> bool:
        """If this path is a whole answer, add its mass to that text's, and return True."""
        state = self._state(path)
        if not state.finish:
            return False
        self._found[state.stream.text] += mass
        self._endings_left -= 1
        return True

    def _children(self, path: Tokens, reach: Mass, row: LogitsRow) -> Iterator[Branch]:
        """The likeliest branches one token on from a path whose probability is `reach`, best first.

        XTC acts only on some steps, so both outcomes are counted, each by its chance.
        """
        state = self._state(path)
        row = self._engine.row_for(state, row, EXHAUSTIVE)
        outcomes = [
            (column, reach[column] * chance, state.odds(row, sampler, coin))
            for column, sampler in enumerate(self._samplers)
            for coin, chance in sampler.coins
            if reach[column]
        ]
        best = np.zeros(len(row.logits))
        for _, weight, odds in outcomes:
            best[odds.ids] = np.maximum(best[odds.ids], weight * odds.probs)
        ids = np.flatnonzero(best)
        if not len(ids):
            return iter(())
        # A branch cannot hold more answers worth finding than its share of the budget.
        most = self._wanted + 32 + int(self.total * reach.max())
        ids = ids[cuts.top_k(best[ids], most)]
        ids = ids[np.lexsort((-row.logits[ids], -best[ids]))]
        masses = np.zeros((len(ids), len(reach)))
        for column, weight, odds in outcomes:
            masses[:, column] += weight * odds.p(ids)
        return (((*path, int(token)), mass) for token, mass in zip(ids, masses, strict=True))

    def _best(self) -> list[tuple[str, Mass]]:
        return heapq.nlargest(self._wanted, self._found.items(), key=lambda item: item[1].sum())

    def _floor(self) -> float:
        """The probability of the last answer listed, or 0 while the list has room."""
        if len(self._found) < self._wanted:
            return 0.0
        _, mass = self._best()[-1]
        return float(mass.max())

    def report(self) -> Odds:
        best = self._best()
        whole = np.ones(len(self._samplers))
        rest = whole - sum(mass for _, mass in best)
        unexplored = whole - sum(self._found.values())
        return Odds(
            self._samplers,
            [(text, mass.clip(max=1).tolist()) for text, mass in best],
            np.where(rest < 1e-12, 0, rest).tolist(),
            np.where(unexplored < 1e-12, 0, unexplored).tolist(),
            reasoning=self._start.stream.reasoning.strip(),
        )
