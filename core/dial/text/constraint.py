"""What an answer must look like, as plain data. llguidance is imported only when it is needed."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from dial import defaults, jsonio
from dial.errors import InputError


@dataclass(frozen=True)
class Constraint:
    grammar: str
    labels: tuple[str, ...] = ()
    source: tuple[str, str] | None = field(default=None, compare=False)
    """The option that makes it and that option's text. None for a choice."""

    @staticmethod
    def schema(schema: Any) -> "Constraint":
        """JSON that is valid under a JSON Schema."""
        from dial.text import schemas

        if isinstance(schema, dict) and schema.keys() <= {
            "name",
            "description",
            "strict",
            "schema",
        }:
            schema = schema.get("schema", schema)  # as OpenAI wraps one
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
        if (
            isinstance(labels, str)
            or not labels
            or not all(isinstance(x, str) and x for x in labels)
        ):
            raise InputError("a choice needs a list of labels, none of them empty.")
        labels = tuple(dict.fromkeys(labels))
        if len(labels) > defaults.MAX_CHOICES:
            raise InputError(
                f"that is {len(labels):,} choices; the limit is {defaults.MAX_CHOICES:,}."
            )
        return Constraint(f"start: {' | '.join(map(jsonio.dumps, labels))}", labels)

    def to_json(self) -> jsonio.Json:
        body: jsonio.Json = {"grammar": self.grammar, "labels": list(self.labels)}
        return body | (
            {"gbnf": self.source[1]} if self.source and self.source[0] == "grammar" else {}
        )

    @staticmethod
    def from_json(body: jsonio.Json) -> "Constraint":
        grammar, source = str(body["grammar"]), None
        if "gbnf" in body:
            source = "grammar", str(body["gbnf"])
        elif not body["labels"]:
            main = jsonio.loads(grammar, "its constraint")["grammars"][0]
            if schema := main.get("json_schema"):
                source = (
                    "schema",
                    jsonio.dumps({k: v for k, v in schema.items() if k != "x-guidance"}),
                )
            else:
                source = (
                    "regex",
                    main["lark_grammar"].strip().removeprefix("start: /").removesuffix("/"),
                )
        return Constraint(grammar, tuple(body["labels"]), source)
