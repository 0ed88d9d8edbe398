"""The fields of the JSON object that a schema asks for."""

import json
from functools import lru_cache

from dial.jsonio import Json
from dial.text.constraint import Constraint
from dial.text.narrowing import target


@lru_cache(maxsize=64)
def properties_of(constraint: Constraint | None) -> Json:
    """Each top-level property's own schema, by its name. Other constraints have none."""
    if not constraint or not constraint.source or constraint.source[0] != "schema":
        return {}
    root = json.loads(constraint.source[1])
    properties: Json = {}
    parts = [root]
    for part in parts:  # the list grows, by the schemas that each part is made of
        if isinstance(part, dict):
            properties |= part.get("properties", {})
            inner = target(root, part)
            for keyword in ("allOf", "anyOf", "oneOf"):
                inner += part.get(keyword, [])
            parts += [each for each in inner if each not in parts]
    return properties
