"""The fields of the JSON object that a schema asks for."""

import json
from functools import lru_cache

from dial.jsonio import Json
from dial.text.constraint import Constraint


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
            inner = [_referred_to(part.get("$ref", ""), root)]
            for keyword in ("allOf", "anyOf", "oneOf"):
                inner += part.get(keyword, [])
            parts += [each for each in inner if each not in parts]
    return properties


def _referred_to(reference: str, root: Json) -> object:
    """The part of a schema that a reference such as `#/$defs/Ticket` names, or None."""
    if not reference.startswith("#/"):
        return None
    part: object = root
    for name in reference.split("/")[1:]:
        part = part.get(name) if isinstance(part, dict) else None
    return part
