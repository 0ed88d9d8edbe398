"""A loaded model: the Python API's front door."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Self

from dial import defaults
from dial.engine import prompt as prompts
from dial.engine.constraint import Constraint
from dial.engine.loop import Loop
from dial.engine.messages import Message, checked_messages
from dial.engine.prompt import Prompt
from dial.engine.row import Row
from dial.engine.run import Failure, Run, Step
from dial.engine.template import Template
from dial.engine.text import THINK_OPEN
from dial.engine.tree import PrefixTree
from dial.engine.vocabulary import Vocabulary
from dial.engine.weights import Weights
from dial.errors import InputError
from dial.jsonio import Json
from dial.models import inspect, names
from dial.models.store import Progress
from dial.sampling.sampler import Sampler, recommended
from dial.sampling.seeds import fresh_seed

if TYPE_CHECKING:
    from dial.engine.guide import Guide


def _available_cores() -> int:
    """Physical cores, within the affinity mask and any container's limit."""
    import loky

    return int(loky.cpu_count(only_physical_cores=True))


class Model:
    """Use it from one thread at a time, and close it or use it in a `with` block."""

    def __init__(
        self,
        name: str,
        path: Path,
        *,
        ctx: int | None = None,
        threads: int | None = None,
        gpu_layers: int | None = None,
        chat_template: str | None = None,
        guess_ahead: bool = True,
    ) -> None:
        if threads is not None and not 1 <= threads <= defaults.MAX_THREADS:
            raise InputError(f"threads must be from 1 to {defaults.MAX_THREADS}, not {threads}.")
        if ctx is not None and ctx < 2:
            raise InputError(f"ctx must be at least 2, not {ctx}.")
        self.name = name
        self.path = path
        with ThreadPoolExecutor() as pool:  # counting is slow enough to hide behind the load
            cores = pool.submit(lambda: threads or _available_cores())
            self.weights = Weights(path, gpu_layers)
        self.vocabulary = Vocabulary(self.weights)
        self.context = ctx or self.weights.context
        self.threads = cores.result()
        self.chat_template = chat_template or self.weights.metadata("tokenizer.chat_template")
        self.guess_ahead = guess_ahead and self.weights.exact
        self.tree = PrefixTree(self.weights, self.vocabulary, self.threads)

    @classmethod
    def load(
        cls,
        name: str | PathLike[str] = defaults.MODEL,
        *,
        ctx: int | None = None,
        threads: int | None = None,
        gpu_layers: int | None = None,
        chat_template: str | None = None,
        guess_ahead: bool = True,
        progress: Progress | None = None,
    ) -> Self:
        """Load anything that `-m` takes, downloading it first if need be."""
        return cls(
            fspath(name),
            names.resolve(fspath(name), progress),
            ctx=ctx,
            threads=threads,
            gpu_layers=gpu_layers,
            chat_template=chat_template,
            guess_ahead=guess_ahead,
        )

    def generate(
        self,
        prompt: str | Sequence[Message],
        sampler: Sampler | None = None,
        *,
        seed: int | None = None,
        max_tokens: int = defaults.TOKENS,
        stop: str | Sequence[str] = (),
        system: str | None = None,
        raw: bool = False,
        think: bool = False,
        constraint: Constraint | None = None,
        candidates: int | None = None,
    ) -> Iterator[Step]:
        """Write one text. The last step carries the result."""
        run = Run(
            self.prompt(prompt, system=system, raw=raw, think=think, constrained=bool(constraint)),
            sampler or Sampler(),
            fresh_seed() if seed is None else seed,
            max_tokens,
            (stop,) if isinstance(stop, str) else tuple(stop),
            constraint,
        )
        return self.steps([run], candidates)

    def steps(self, runs: Iterable[Run], candidates: int | None = None) -> Iterator[Step]:
        """Write many texts at once. Runs are taken from `runs` only as there is room for them."""
        loop, waiting = Loop(self, candidates), iter(runs)
        while True:
            while loop.hungry and (run := next(waiting, None)):
                loop.add(run)
            if not loop.live:
                return
            for step in loop.advance():
                if isinstance(step, Failure):
                    raise step.error
                yield step

    def row(self, run: Run) -> Row:
        """A copy of the logits from which this run would roll next."""
        prefix = self.tree.root.reading(run.prompt).along(run.written)
        (row,) = (Row(logits.copy(), self.vocabulary) for _, logits in self.tree.logits([prefix]))
        return row

    def prompt(
        self,
        content: str | Sequence[Message],
        *,
        system: str | None = None,
        raw: bool = False,
        think: bool = False,
        constrained: bool = False,
    ) -> Prompt:
        """Tokenise text or messages. A model with no chat template always reads raw."""
        self._check_open()
        alone = [{"role": "user", "content": content}] if isinstance(content, str) else content
        messages = checked_messages(alone)
        if system is not None and messages[0]["role"] != "system":
            messages = [{"role": "system", "content": system}, *messages]
        said = "".join(message["content"] for message in messages)
        prompts.refuse_if_vast(self.vocabulary, said, self.context)
        if self.chat_template and not raw:
            # A constraint must know from the first token whether reasoning comes before it.
            begin = think and constrained and THINK_OPEN in self.chat_template
            think = think and (begin or not constrained)
            prompt = prompts.chat_prompt(self.vocabulary, self._template, messages, think, begin)
        elif isinstance(content, str) and system is None:
            prompt = prompts.raw_prompt(self.vocabulary, content)
        else:
            why = "--raw uses none" if raw else f"{self.name} has none; --chat-template gives one"
            raise InputError(
                f"a system message or a conversation needs a chat template, and {why}."
            )
        if not prompt.tokens:
            raise InputError("the prompt is empty.")
        prompts.check_fits(len(prompt.tokens), self.context)
        return prompt

    @property
    def lasting_name(self) -> str:
        """A name that finds this model from any folder."""
        return str(self.path.absolute()) if Path(self.name) == self.path else self.name

    def facts(self) -> Json:
        weights = self.weights
        return {
            "name": self.name,
            "path": str(self.path),
            "size": names.size(self.path),
            "architecture": weights.architecture,
            "parameters": weights.parameters,
            "weights": weights.quant,
            "context": weights.context,
            "vocabulary": self.vocabulary.size,
            "chat_template": bool(self.chat_template),
            "recommended": recommended(weights.metadata),
            "exact_replay": weights.exact,
            "threads": self.threads,
        }

    def check(self, sampler: Sampler) -> None:
        """Refuse a bias that this vocabulary cannot serve."""
        for token in dict(sampler.bias):
            if isinstance(token, str):
                self.vocabulary.token_for(token)
            elif token >= self.vocabulary.size:
                raise InputError(f"a bias names token {token}, and the model has no such token.")

    @cached_property
    def _template(self) -> Template:
        ids = self.vocabulary.bos, self.vocabulary.eos
        bos, eos = (self.vocabulary.piece(token) if token >= 0 else "" for token in ids)
        return Template(self.chat_template or "", bos, eos)

    @cached_property
    def guide(self) -> Guide:
        from dial.engine.guide import Guide

        return Guide(self.vocabulary)

    @cached_property
    def fingerprint(self) -> str:
        return inspect.fingerprint(self.path)

    def _check_open(self) -> None:
        if not self.weights.pointer:
            raise InputError("the model is closed.")

    def close(self) -> None:
        self.tree.close()
        self.weights.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
