"""The plain values that go into the decode loop, and that come out of it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from dial import __version__, defaults
from dial.errors import DialError, InputError
from dial.jsonio import Json
from dial.sampling.sampler import Sampler

if TYPE_CHECKING:
    from dial.engine.constraint import Constraint
    from dial.engine.prompt import Prompt

Finish = Literal["end", "stop", "length", "context"]
TAIL = 0.001
"""A token that the model thought less likely than this comes from the tail."""


@dataclass(frozen=True)
class Run:
    """Everything that decides a text."""

    prompt: Prompt
    sampler: Sampler
    seed: int
    max_tokens: int = defaults.TOKENS
    stop: tuple[str, ...] = ()
    constraint: Constraint | None = None
    written: tuple[int, ...] = ()
    """Tokens to go on from."""

    def __post_init__(self) -> None:
        for name, value, least in (("seed", self.seed, 0), ("max_tokens", self.max_tokens, 1)):
            if isinstance(value, bool) or not hasattr(value, "__index__") or value < least:
                raise InputError(f"{name} must be a whole number from {least} up, not {value!r}.")
        if not isinstance(self.sampler, Sampler):
            raise InputError(f"sampler must be a Sampler, not {self.sampler!r}.")
        if not all(isinstance(stop, str) and stop for stop in self.stop):
            raise InputError("each stop must be text that is not empty.")


@dataclass(frozen=True)
class Candidate:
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
    vocabulary: int
    kept: int
    cut_mass: float
    entropy: float


@dataclass(frozen=True, slots=True)
class Result:
    text: str
    finish: Finish
    seed: int
    model: str
    sampler: Sampler
    prompt_tokens: int
    ids: Sequence[int]
    """Every token rolled, the end token included."""
    seconds: float
    surprise: float
    """Mean bits per token."""
    tail: int
    raw: bool
    reasoning: str | None = None
    complete: bool | None = None
    """Under a constraint, whether the text satisfies it."""
    choices: dict[str, float] | None = None

    @property
    def cut_short(self) -> bool:
        return self.finish in ("length", "context")

    def to_json(self) -> Json:
        extras = {"reasoning": self.reasoning, "complete": self.complete, "choices": self.choices}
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

    @property
    def p_model(self) -> float:
        return math.exp2(-self.surprise)

    def to_json(self) -> Json:
        event = {"event": "token", "position": self.position, "id": self.id, "piece": self.piece}
        event |= {"text": self.text, "p_model": self.p_model}
        if self.reasoning:
            event["reasoning"] = self.reasoning
        if table := self.table:
            event |= {
                "p_model": table.chosen.p_model,
                "p_temp": table.chosen.p_temp,
                "p": table.chosen.p,
                "kept": table.kept,
                "cut_mass": table.cut_mass,
                "entropy": table.entropy,
                "candidates": [vars(candidate) for candidate in table.candidates],
            }
        return event


@dataclass(frozen=True)
class Failure:
    """A run that could not go on. The others do."""

    run: int
    error: DialError
