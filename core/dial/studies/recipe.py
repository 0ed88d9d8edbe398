"""What the runs of one job have in common."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Protocol

from dial import defaults
from dial.engine.constraint import Constraint
from dial.engine.run import Result, Run
from dial.errors import DialError
from dial.jsonio import Json
from dial.sampling.sampler import Sampler

if TYPE_CHECKING:
    from dial.engine.messages import Message
    from dial.engine.model import Model
    from dial.engine.prompt import Prompt


@dataclass(frozen=True)
class Recipe:
    seed: int
    max_tokens: int = defaults.TOKENS
    stop: tuple[str, ...] = ()
    constraint: Constraint | None = None
    system: str | None = None
    raw: bool = False
    think: bool = False

    def prompt(self, model: Model, content: str | Sequence[Message]) -> Prompt:
        constrained = self.constraint is not None
        return model.prompt(
            content, system=self.system, raw=self.raw, think=self.think, constrained=constrained
        )

    def run(self, prompt: Prompt, sampler: Sampler, sample: int = 0) -> Run:
        seed = self.seed + sample if sample else self.seed  # Run checks that it is a number
        return Run(prompt, sampler, seed, self.max_tokens, self.stop, self.constraint)

    def over(self, saved: Recipe, reseeded: bool) -> Recipe:
        """A saved recipe, with whatever this one sets otherwise than by default."""
        usual = vars(Recipe(saved.seed if reseeded else self.seed))
        return replace(saved, **{k: v for k, v in vars(self).items() if v != usual[k]})

    def to_json(self) -> Json:
        return asdict(self)

    @staticmethod
    def from_json(body: Json) -> Recipe:
        saved = body["constraint"]
        return Recipe(
            seed=int(body["seed"]),
            max_tokens=int(body["max_tokens"]),
            stop=tuple(body["stop"]),
            constraint=Constraint(saved["grammar"], tuple(saved["labels"])) if saved else None,
            system=body["system"] and str(body["system"]),
            raw=bool(body["raw"]),
            think=bool(body["think"]),
        )


class Runner(Protocol):
    """Where runs are written: the decode loop itself, or a cluster of them."""

    live: int

    @property
    def hungry(self) -> bool: ...
    def add(self, run: Run) -> int: ...
    def results(self) -> list[tuple[int, Result | DialError]]: ...
