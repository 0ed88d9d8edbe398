"""The plain values that go into the scheduler, and that come out of it."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from dial import defaults, jsonio
from dial.errors import DialError, InputError
from dial.jsonio import Json
from dial.sampling.sampler import Sampler
from dial.text.constraint import Constraint
from dial.text.phrases import checked_phrases
from dial.text.prompt import Prompt
from dial.version import __version__

Finish = Literal["end", "stop", "length", "context", "ban"]
CALIBRATED_FIELDS = ("confidence", "review", "runner_up", "review_reason")
TAIL = 0.001
"""A token that the model thought less likely than this comes from the tail."""


@dataclass(frozen=True)
class Run:
    """A request, tokenised for one model: everything that decides a text."""

    prompt: Prompt
    sampler: Sampler
    seed: int
    max_tokens: int = defaults.TOKENS
    stop: str | Sequence[str] = ()
    constraint: Constraint | None = None
    written: tuple[int, ...] = ()
    """Tokens that are already written after the prompt, for the run to go on from."""
    measured: bool = True
    """Whether to compute surprise, which costs a pass over the logits. If not, it is NaN."""
    think_budget: int | None = None
    """After this many tokens of reasoning, dial closes it."""
    ban: str | Sequence[str] = ()
    """Phrases that the answer never holds."""

    def __post_init__(self) -> None:
        numbers = [("seed", self.seed, 0), ("max_tokens", self.max_tokens, 1)]
        if self.think_budget is not None:
            numbers.append(("think_budget", self.think_budget, 0))
        for name, value, least in numbers:
            if isinstance(value, bool) or not hasattr(value, "__index__") or value < least:
                raise InputError(f"`{name}` must be a whole number from {least} up, not {value!r}.")
        if not isinstance(self.sampler, Sampler):
            raise InputError(f"`sampler` must be a Sampler, not {self.sampler!r}.")
        if not isinstance(self.prompt, Prompt):
            raise InputError("a Run needs a tokenised prompt, which `model.prompt(text)` gives.")
        if not isinstance(self.constraint, Constraint | None):
            raise InputError(f"`constraint` must be a Constraint, not {self.constraint!r}.")
        object.__setattr__(self, "stop", stop_strings(self.stop))
        if self.ban:
            self._check_ban()

    def _check_ban(self) -> None:
        """Refuse a ban that cannot be honoured."""
        phrases = checked_phrases(self.ban, "`ban`")
        object.__setattr__(self, "ban", phrases)
        lead = self.prompt.lead
        if self.constraint:
            raise ban_refusal("a choice, a schema or another constraint")
        if lead.tool_use and lead.tool_use.tools:
            raise ban_refusal("`tools`")
        if lead.prefill and phrases.occur_in(lead.prefill):
            raise InputError("`ban` has a phrase that is in the `prefill`.")

    def sample(self, sampler: Sampler, number: int) -> "Run":
        """This run with another sampler. Samples with the same `number` have the same seed."""
        return replace(self, sampler=sampler, seed=self.seed + number)


def ban_refusal(other: str) -> InputError:
    """The error for a ban beside something that cannot take words back."""
    return InputError(f"`ban` takes words back and samples again, so it cannot go with {other}.")


def stop_strings(stop: object) -> tuple[str, ...]:
    """Check one stop string or several, and return them as a tuple."""
    stops: tuple[Any, ...] = (stop,)
    if isinstance(stop, Iterable) and not isinstance(stop, str | dict):
        stops = tuple(stop)
    if not all(isinstance(each, str) and each for each in stops):
        raise InputError("each stop must be text that is not empty.")
    return stops


@dataclass(frozen=True)
class Candidate:
    """A token in a table, with its probability from the model (`p_model`), after the temperature
    (`p_temp`) and after the cuts (`p`).
    """

    id: int
    piece: str
    logit: float
    p_model: float
    p_temp: float
    p: float
    cut_by: str | None


@dataclass(frozen=True)
class Table:
    """The odds at one step."""

    candidates: tuple[Candidate, ...]
    chosen: Candidate
    favourite: Candidate
    """The token with the highest logit, before any bias or penalty."""
    vocabulary: int
    kept: int
    cut_mass: float
    entropy: float
    temp: float
    """The temperature of this step, which a dynamic one moves."""


@dataclass(frozen=True, slots=True)
class Result:
    text: str
    """The answer. If it calls tools, it is the call as a JSON object, or an array of several."""
    finish: Finish
    seed: int
    model: str
    sampler: Sampler
    prompt_tokens: int
    ids: Sequence[int]
    """Every token written, the end token included."""
    seconds: float
    surprise: float
    """Mean bits per token."""
    tail: int
    """How many of its tokens were less likely than `TAIL`."""
    raw: bool
    reasoning: str | None = None
    complete: bool | None = None
    """Under a constraint or in a call, whether the text satisfies it."""
    choices: dict[str, float] | None = None
    choices_mass: float | None = None
    """The model's own probability of writing any of the labels."""
    likelihood: float | None = None
    """How sure the model was: its label's share, or a majority's, or the text's probability."""
    confidence: float | None = None
    """The chance that it is right, going by a calibration."""
    review: bool | None = None
    """Under a calibration, whether a person should check it."""
    review_reason: str | None = None
    runner_up: str | None = None
    tool_calls: list[Json] | None = None
    """Each call's `name` and `arguments`. None unless the model made calls that are `complete`."""
    preamble: str | None = None
    """The words that came before those calls, if any did."""
    violation: str | None = None
    """How a finished answer breaks its schema, if that is why it is not `complete`."""

    def __post_init__(self) -> None:
        if self.choices and self.likelihood is None:
            object.__setattr__(self, "likelihood", self.choices.get(self.text))

    @property
    def cut_short(self) -> bool:
        return self.finish in ("length", "context")

    @property
    def words(self) -> str:
        """The answer without its calls."""
        return (self.preamble or "") if self.tool_calls else self.text

    @property
    def trust(self) -> Json:
        """What a calibration says of it, as JSON. It is empty if there is none."""
        if self.review is None:
            return {}
        extras = {"runner_up": self.runner_up, "review_reason": self.review_reason}
        extras = {name: value for name, value in extras.items() if value}
        return {"confidence": self.confidence, "review": self.review, **extras}

    def to_json(self) -> Json:
        extras = {
            "reasoning": self.reasoning,
            "complete": self.complete,
            "violation": self.violation,
            "tool_calls": self.tool_calls,
            "preamble": self.preamble,
            "choices": self.choices,
            "choices_mass": self.choices_mass,
            "likelihood": self.likelihood,
        }
        return {
            "text": self.text,
            "finish": self.finish,
            "seed": self.seed,
            "model": self.model,
            "version": __version__,
            "settings": self.sampler.to_json(),
            "prompt_tokens": self.prompt_tokens,
            "tokens": len(self.ids),
            "seconds": round(self.seconds, 3),
            "raw": self.raw,
            **{name: value for name, value in extras.items() if value is not None},
            **self.trust,
        }


@dataclass(frozen=True, slots=True)
class Step:
    """One token of one run."""

    run: int
    """Which run, counting from 0 in the order given."""
    position: int
    id: int
    piece: str
    text: str
    reasoning: str
    surprise: float
    """-log2 of the model's own probability."""
    table: Table | None
    """Only if candidates were asked for."""
    result: Result | None
    """Only on a run's last step."""
    call: str = ""
    """What it adds to a tool call, as the model writes it.

    Calls join `text` only in the last step, as JSON, once they are known to be complete.
    """
    taken_back: Sequence[str] = ()
    """Under a ban, the words that were written from this position on and then taken back."""
    closes_reasoning: bool = False
    """Whether dial wrote it, because a budget was spent. It adds nothing to the run's surprise."""

    @property
    def p_model(self) -> float:
        return math.exp2(-self.surprise)

    def to_json(self) -> Json:
        event = {"event": "token", "position": self.position, "id": self.id, "piece": self.piece}
        event |= {"text": self.text, "p_model": self.p_model}
        if self.reasoning:
            event["reasoning"] = self.reasoning
        if self.call:
            event["call"] = self.call
        if table := self.table:
            event |= {
                "p_model": table.chosen.p_model,
                "p_temp": table.chosen.p_temp,
                "p": table.chosen.p,
                "kept": table.kept,
                "cut_mass": table.cut_mass,
                "entropy": table.entropy,
                "temp": jsonio.finite(table.temp),
                "candidates": [vars(candidate) for candidate in table.candidates],
            }
        return event


@dataclass(frozen=True)
class Failure:
    """A run that could not go on. The others do."""

    run: int
    error: DialError
