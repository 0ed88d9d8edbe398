"""What an answer must look like, as plain data. llguidance is imported only when it is needed."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from dial import defaults, jsonio
from dial.errors import InputError

_OPENAI_WRAPPER_KEYS = {"name", "description", "strict", "schema"}


@dataclass(frozen=True)
class Constraint:
    """Structured output. Make one with `schema`, `regex`, `gbnf` or `choice`."""

    grammar: str
    """In llguidance's form."""
    labels: tuple[str, ...] = ()
    source: tuple[str, str] | None = field(default=None, compare=False)
    """The name and value of the option that makes it, as ("regex", "a+"). None for a choice."""

    @staticmethod
    def schema(schema: Any) -> "Constraint":
        """JSON that is valid under a JSON Schema."""
        from dial.text import schemas

        if isinstance(schema, dict) and schema.keys() <= _OPENAI_WRAPPER_KEYS:
            schema = schema.get("schema", schema)
        return Constraint(schemas.to_grammar(schema), source=("schema", jsonio.dumps(schema)))

    @staticmethod
    def regex(pattern: str) -> "Constraint":
        """Text that a regular expression matches from end to end."""
        from dial.text import grammars

        return Constraint(grammars.from_regex(pattern), source=("regex", pattern))

    @staticmethod
    def gbnf(grammar: str) -> "Constraint":
        """Text that a grammar in llama.cpp's GBNF describes."""
        from dial.text import grammars

        return Constraint(grammars.from_gbnf(grammar), source=("grammar", grammar))

    @staticmethod
    def choice(labels: Sequence[str]) -> "Constraint":
        """Exactly one of these labels."""
        is_list = not isinstance(labels, str) and bool(labels)
        if not is_list or not all(isinstance(label, str) and label for label in labels):
            raise InputError("a choice needs a list of labels, none of them empty.")
        labels = tuple(dict.fromkeys(labels))
        if len(labels) == 1:
            raise InputError(
                f"`choice` has only the label {labels[0]!r}, so every answer would be that. Give "
                "a list of two or more."
            )
        if len(labels) > defaults.MAX_CHOICES:
            raise InputError(
                f"that is {len(labels):,} choices; the limit is {defaults.MAX_CHOICES:,}."
            )
        return Constraint.among(labels)

    @staticmethod
    def among(labels: tuple[str, ...]) -> "Constraint":
        """A choice whose labels are not checked."""
        return Constraint(f"start: {' | '.join(map(jsonio.dumps, labels))}", labels)

    def violation(self, text: str) -> str | None:
        """Say how a finished answer breaks a schema that its grammar follows only in part."""
        if not self.source or self.source[0] != "schema":
            return None
        from dial.text import validation

        return validation.violation(self.source[1], text)

    def to_json(self) -> jsonio.Json:
        body: jsonio.Json = {"grammar": self.grammar, "labels": list(self.labels)}
        if self.source and self.source[0] == "grammar":
            body["gbnf"] = self.source[1]
        return body

    @staticmethod
    def from_json(body: jsonio.Json) -> "Constraint":
        grammar = str(body["grammar"])
        source = None
        if "gbnf" in body:
            source = "grammar", str(body["gbnf"])
        elif not body["labels"]:
            source = _source_of(grammar)
        return Constraint(grammar, tuple(body["labels"]), source)


def _source_of(grammar: str) -> tuple[str, str]:
    """Recover the schema or the regular expression that a saved grammar was made from."""
    main = jsonio.loads(grammar, "its constraint")["grammars"][0]
    if schema := main.get("json_schema"):
        return "schema", jsonio.dumps({k: v for k, v in schema.items() if k != "x-guidance"})
    return "regex", main["lark_grammar"].strip().removeprefix("start: /").removesuffix("/")
