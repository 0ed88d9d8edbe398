"""What another tool keeps beside a model's weights."""

from dataclasses import dataclass, field
from pathlib import Path

from dial.jsonio import Json


@dataclass(frozen=True)
class Packaging:
    system: str | None = None
    parameters: Json = field(default_factory=dict)
    adapters: tuple[Path, ...] = ()
    has_template: bool = False
    """Whether it has a chat template, in a language that dial does not read."""
