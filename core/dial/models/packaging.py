"""What another tool keeps beside a model's weights."""

from dataclasses import dataclass, field

from dial.jsonio import Json


@dataclass(frozen=True)
class Packaging:
    system: str | None = None
    parameters: Json = field(default_factory=dict)
    has_template: bool = False
    """Whether it has a chat template, in a language that dial does not read."""
