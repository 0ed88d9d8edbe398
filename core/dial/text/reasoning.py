"""How each family of models marks its reasoning, as data."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

Part = Literal["between", "header", "thought", "answer"]
"""Where a model's output has got to. In `between`, any text but a marker begins the answer."""


@dataclass(frozen=True)
class ReasoningFormat:
    name: str
    opens: tuple[str, ...]
    """Reasoning follows each of these."""
    closes: tuple[str, ...]
    """Each of these ends reasoning or a header, or frames the answer."""
    headers: tuple[str, ...] = ()
    """What follows one of these is for nobody, up to the next marker."""
    in_answer: bool = True
    """Whether a marker still counts once the answer has begun. If not, it is text there."""

    @cached_property
    def markers(self) -> dict[str, Part]:
        """Each marker, longest first, and the part that it leads to."""
        kinds: dict[Part, tuple[str, ...]] = {
            "thought": self.opens,
            "between": self.closes,
            "header": self.headers,
        }
        pairs = [(marker, part) for part, markers in kinds.items() for marker in markers]
        return dict(sorted(pairs, key=lambda pair: -len(pair[0])))


THINK = ReasoningFormat("think tags", ("<think>",), ("</think>",), in_answer=False)
