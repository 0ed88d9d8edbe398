"""What a user asked for, as one value. Options, keywords and a case's fields all become it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, TypedDict

from dial import defaults
from dial.engine.run import Run, stop_strings
from dial.errors import InputError
from dial.jsonio import Json
from dial.sampling.sampler import Sampler
from dial.sampling.seeds import fresh_seed
from dial.text.constraint import Constraint
from dial.text.messages import Message

if TYPE_CHECKING:
    from dial.text.prompt import Prompt
    from dial.text.prompter import Prompter

Content = str | Sequence[Message]


class Options(TypedDict, total=False):
    """The fields of a request that were given, beside its prompt, its sampler and its seed."""

    max_tokens: int
    stop: str | Sequence[str]
    constraint: Constraint | None
    system: str | None
    raw: bool
    think: bool
    prefill: str | None


@dataclass(frozen=True)
class Request:
    prompt: Content = ""
    sampler: Sampler = field(default_factory=Sampler)
    seed: int = field(default_factory=fresh_seed)
    max_tokens: int = defaults.TOKENS
    stop: str | Sequence[str] = ()
    constraint: Constraint | None = None
    system: str | None = None
    raw: bool = False
    think: bool = False
    prefill: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "stop", stop_strings(self.stop))

    def but(
        self, seed: int | None = None, sampler: Sampler | None = None, **changes: Any
    ) -> Request:
        """A changed copy. No seed, or no sampler, leaves this one's."""
        if unknown := changes.keys() - vars(self).keys():
            raise InputError(
                f"{min(unknown)!r} is not an option; those are "
                f"{', '.join(Options.__annotations__)}."
            )
        seed = self.seed if seed is None else seed
        return replace(self, seed=seed, sampler=sampler or self.sampler, **changes)

    @property
    def question(self) -> str:
        """The prompt, or its last message."""
        return self.prompt if isinstance(self.prompt, str) else self.prompt[-1]["content"]

    def tokenised(self, prompter: Prompter, heal: bool = True) -> Prompt:
        return prompter.prompt(
            self.prompt,
            system=self.system,
            raw=self.raw,
            think=self.think,
            prefill=self.prefill,
            heal=heal,
        )

    def run(self, prompter: Prompter, heal: bool = True) -> Run:
        prompt = self.tokenised(prompter, heal)
        return Run(prompt, self.sampler, self.seed, self.max_tokens, self.stop, self.constraint)

    def to_json(self) -> Json:
        """All but the prompt, which each format keeps in its own way."""
        return {
            "settings": self.sampler.to_json(),
            "seed": self.seed,
            "max_tokens": self.max_tokens,
            "stop": list(self.stop),
            "constraint": self.constraint and self.constraint.to_json(),
            "system": self.system,
            "raw": self.raw,
            "think": self.think,
            **({"prefill": self.prefill} if self.prefill else {}),
        }

    @staticmethod
    def from_json(body: Json, prompt: Content = "") -> Request:
        return Request(
            prompt=prompt,
            sampler=Sampler(**body["settings"]),
            seed=int(body["seed"]),
            max_tokens=int(body["max_tokens"]),
            stop=body["stop"],
            constraint=body["constraint"] and Constraint.from_json(body["constraint"]),
            system=body["system"] and str(body["system"]),
            raw=bool(body["raw"]),
            think=bool(body["think"]),
            prefill=body.get("prefill"),
        )
