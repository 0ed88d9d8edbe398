"""Checks a finished answer against the parts of its schema that no grammar could enforce."""

import json
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import jsonschema
from jsonschema.protocols import Validator
from referencing import Registry

from dial.text.loosening import loosened
from dial.text.narrowing import narrowed

_PATTERN_SECONDS = 0.25  # a client's pattern must not hold up a server's other clients


def violation(schema: str, answer: str) -> str | None:
    """Say where an answer breaks the schema that it was written under. Both are JSON text."""
    validator = _validator(schema)
    if validator is None:
        return None
    try:
        error = jsonschema.exceptions.best_match(validator.iter_errors(json.loads(answer)))
    except Exception as failure:  # a slow pattern, a reference to nowhere, or endless recursion
        return f"it could not be validated ({type(failure).__name__})"
    return None if error is None else f"at {error.json_path}, {error.message}"


@lru_cache(maxsize=256)
def _validator(text: str) -> Validator | None:
    """The validator for a schema. None if its grammar enforces all of it."""
    schema = json.loads(text)
    followed = narrowed(schema)
    if loosened(followed) == followed:
        return None
    usual = jsonschema.validators.validator_for(schema)
    timed = jsonschema.validators.extend(usual, {"pattern": _pattern})  # type: ignore[no-untyped-call]
    # With the default registry, a `$ref` that names an address would be fetched.
    validator: Validator = timed(schema, registry=Registry())
    return validator


def _pattern(_: object, pattern: str, value: Any, __: object) -> Iterator[Exception]:
    """The keyword `pattern`, with a time limit."""
    import regex  # not at the top: most schemas need no validator

    if isinstance(value, str) and not regex.search(pattern, value, timeout=_PATTERN_SECONDS):
        yield jsonschema.ValidationError(f"{value!r} does not match {pattern!r}")
