"""A JSON Schema as a grammar. A schema that cannot be used is refused with the place at fault."""

import re
from collections.abc import Iterator
from typing import Any

import jsonschema
from llguidance import LLMatcher

from dial import defaults, jsonio
from dial.errors import InputError
from dial.text.grammars import problem_with, validated
from dial.text.narrowing import BOUNDS, LOOKAROUND

# Free white space would let a hot run fill its tokens with blanks.
_COMPACT: Any = {"whitespace_flexible": False, "item_separator": ", ?", "key_separator": ": ?"}
# llguidance names what it lacks, but not where that is.
_UNSUPPORTED = re.compile(
    r'Unimplemented keys: \["(.*?)".*|Unknown format: (\S+)|(oneOf) [^.]*|'
    r"Pointer '(.*)' does not exist"
)
_KEYWORDS = set(jsonschema.Draft202012Validator.VALIDATORS)
_ANNOTATIONS = {"$schema", "title", "description"}


def to_grammar(schema: object) -> str:
    if not isinstance(schema, dict):
        raise InputError('the schema must be a JSON object, such as {"type": "object"}.')
    if schema.keys() - _ANNOTATIONS and not schema.keys() & _KEYWORDS:
        raise InputError(
            'the schema allows any JSON, since it has no keyword such as "type" or "properties".'
        )
    nodes = list(_nodes(schema))
    for place, key, value in nodes:
        if (
            key == "properties"
            and isinstance(value, dict)
            and len(value) > defaults.MAX_SCHEMA_PROPERTIES
        ):
            limit = f"the limit is {defaults.MAX_SCHEMA_PROPERTIES:,}"
            raise InputError(f"the schema has {len(value):,} properties at {place}; {limit}.")
        if place == "$.$schema" and not isinstance(value, str):
            raise InputError(f"the schema is wrong at {place}: it must be text.")
        if (
            isinstance(value, int) and abs(value) > 2**53 and not _is_loose(key, value)
        ):  # llguidance would round it
            raise InputError(f"the schema cannot be used: {place} is beyond 2^53.")
    try:
        jsonschema.validators.validator_for(schema).check_schema(schema)
    except jsonschema.SchemaError as error:
        reason = f"{error.json_path}: {error.message}"
        raise InputError(f"the schema is wrong at {reason}") from error
    grammar = LLMatcher.grammar_from_json_schema(jsonio.dumps(schema), defaults=_COMPACT)
    problem = problem_with(grammar)
    for place, key, value in nodes if "regex parse error" in problem else ():
        if key == "pattern" and LOOKAROUND.search(str(value)):
            raise InputError(
                f"the schema cannot be used at {place}: a pattern cannot look ahead or behind."
            )
    if named := _UNSUPPORTED.match(problem):
        culprit = named[named.lastindex or 0]
        for place, key, value in nodes:
            if key == culprit or (key in ("format", "$ref") and str(value).lstrip("#") == culprit):
                raise InputError(f"the schema cannot be used at {place}: {named[0]}")
    return validated(grammar, "schema")


def _is_loose(key: object, value: int) -> bool:
    """Whether this is a bound that can be tightened."""
    return key in BOUNDS and ("inimum" in str(key)) == (value < 0)


def _nodes(node: object, path: str = "$", depth: int = 1) -> Iterator[tuple[str, object, object]]:
    """The place, key and value of everything in a JSON document."""
    if isinstance(node, dict | list):
        if depth > defaults.MAX_SCHEMA_DEPTH:
            raise InputError(
                f"the schema is nested past the limit of {defaults.MAX_SCHEMA_DEPTH} levels."
            )
        for key, child in node.items() if isinstance(node, dict) else enumerate(node):
            yield f"{path}.{key}", key, child
            yield from _nodes(child, f"{path}.{key}", depth + 1)
