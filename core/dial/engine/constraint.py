"""What an answer must look like, as plain data. llguidance is imported only when one is made."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from dial import jsonio
from dial.errors import InputError


@dataclass(frozen=True)
class Constraint:
    grammar: str
    labels: tuple[str, ...] = ()

    @staticmethod
    def schema(schema: Any) -> "Constraint":
        """JSON that is valid under a JSON Schema."""
        import jsonschema
        from llguidance import LLMatcher

        if not isinstance(schema, dict):
            raise InputError('the schema must be a JSON object, such as {"type": "object"}.')
        try:
            jsonschema.validators.validator_for(schema).check_schema(schema)
        except jsonschema.SchemaError as error:
            raise InputError(
                f"the schema is wrong at {error.json_path}: {error.message}"
            ) from error
        # Free white space would let a hot run fill its tokens with blanks.
        grammar = LLMatcher.grammar_from_json_schema(
            jsonio.dumps(schema),
            defaults={
                "whitespace_flexible": False,
                "item_separator": ", ?",
                "key_separator": ": ?",
            },
        )
        problem = LLMatcher.validate_grammar(grammar)
        if unsupported := re.match(r'Unimplemented keys: \["(.*?)"', problem):
            place = next(_places(schema, unsupported[1]), unsupported[1])
            raise InputError(f"the schema cannot be used: {place} is not supported.")
        return Constraint(_validated(grammar, "schema"))

    @staticmethod
    def regex(pattern: str) -> "Constraint":
        """Text that a regular expression matches from end to end."""
        from llguidance import LLMatcher

        return Constraint(_validated(LLMatcher.grammar_from_regex(pattern), "regex"))

    @staticmethod
    def choice(labels: Sequence[str]) -> "Constraint":
        """Exactly one of these labels."""
        from llguidance import LLMatcher

        if not labels or not all(labels):
            raise InputError("each choice must be text that is not empty.")
        labels = tuple(dict.fromkeys(labels))
        grammar = LLMatcher.grammar_from_lark(f"start: {' | '.join(map(jsonio.dumps, labels))}")
        return Constraint(_validated(grammar, "choice"), labels)


def _places(node: object, key: str, path: str = "$") -> Iterator[str]:
    if isinstance(node, dict | list):
        for name, child in node.items() if isinstance(node, dict) else enumerate(node):
            yield from [f"{path}.{name}"] if name == key else _places(child, key, f"{path}.{name}")


def _validated(grammar: str, what: str) -> str:
    from llguidance import LLMatcher

    if problem := LLMatcher.validate_grammar(grammar):
        raise InputError(f"the {what} cannot be used: {' '.join(problem.split())}")
    return grammar
