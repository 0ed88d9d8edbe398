"""A JSON Schema as a grammar. A schema that cannot be used is refused with the place at fault."""

import re
from collections.abc import Iterator
from typing import Any

import jsonschema
from llguidance import LLMatcher

from dial import defaults, jsonio
from dial.errors import InputError
from dial.text.grammars import problem_with, validated
from dial.text.narrowing import LOWER_BOUNDS, UPPER_BOUNDS

# With free white space, a run at a high temperature could spend all its tokens on blanks.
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
        _check_node(place, key, value)
    try:
        jsonschema.validators.validator_for(schema).check_schema(schema)
    except jsonschema.SchemaError as error:
        reason = f"{error.json_path}: {error.message}"
        raise InputError(f"the schema is wrong at {reason}") from error
    grammar = unchecked(jsonio.dumps(schema))
    problem = problem_with(grammar)
    if named := _UNSUPPORTED.match(problem):
        culprit = named[named.lastindex or 0]
        for place, key, value in nodes:
            if key == culprit or (key in ("format", "$ref") and str(value).lstrip("#") == culprit):
                raise InputError(f"the schema cannot be used at {place}: {named[0]}")
    return validated(grammar, "schema")


def unchecked(schema: str) -> str:
    """The grammar for a schema, given as JSON, with no check that it can be followed."""
    return LLMatcher.grammar_from_json_schema(schema, defaults=_COMPACT)


def _check_node(place: str, key: object, value: object) -> None:
    limit = defaults.MAX_SCHEMA_PROPERTIES
    if key == "properties" and isinstance(value, dict) and len(value) > limit:
        raise InputError(
            f"the schema has {len(value):,} properties at {place}; the limit is {limit:,}."
        )
    if place == "$.$schema" and not isinstance(value, str):
        raise InputError(f"the schema is wrong at {place}: it must be text.")
    if isinstance(value, int) and abs(value) > 2**53:  # llguidance would round it
        can_be_tightened = key in (LOWER_BOUNDS if value < 0 else UPPER_BOUNDS)
        if not can_be_tightened:
            raise InputError(f"the schema cannot be used: {place} is beyond 2^53.")


def _nodes(node: object, path: str = "$", depth: int = 1) -> Iterator[tuple[str, object, object]]:
    """The place, key and value of everything in a JSON document."""
    if isinstance(node, dict | list):
        if depth > defaults.MAX_SCHEMA_DEPTH:
            raise InputError(
                f"the schema is nested past the limit of {defaults.MAX_SCHEMA_DEPTH} levels."
            )
        children = node.items() if isinstance(node, dict) else enumerate(node)
        for key, child in children:
            yield f"{path}.{key}", key, child
            yield from _nodes(child, f"{path}.{key}", depth + 1)
