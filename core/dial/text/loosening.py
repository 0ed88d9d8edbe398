"""Takes out of a JSON Schema the rules that llguidance cannot follow.

An answer that follows what is left may still break the whole schema, so it has to be validated.
"""

import re
from copy import deepcopy

from dial.jsonio import Json
from dial.text.narrowing import LOOKAROUND, target, walk

# An escape, a class of characters, the start of a look-around, or any one character.
_PATTERN_PARTS = re.compile(rf"\\.|\[(?:\\.|[^\]\\])*\]|{LOOKAROUND.pattern}|.", re.DOTALL)


def loosened(schema: Json) -> Json:
    """The schema without `uniqueItems`, `propertyNames` and the look-arounds in its patterns."""
    schema = deepcopy(schema)
    for node in walk(schema):
        node.pop("uniqueItems", None)
        names = node.pop("propertyNames", None)
        if isinstance(names, dict):
            names = next(iter(target(schema, names)), names)
            node.update(_rules_for_keys(node, names))
        if isinstance(node.get("pattern"), str):
            node["pattern"] = _without_lookarounds(node["pattern"])
    return schema


def _rules_for_keys(node: Json, names: Json) -> Json:
    """Say what `propertyNames` says in other keywords, if it is a list or a pattern."""
    if node.get("properties") or node.get("patternProperties"):
        return {}
    value = node.get("additionalProperties", {})
    listed = [names["const"]] if "const" in names else names.get("enum")
    if listed:
        properties = {str(name): value for name in listed}
        return {"properties": properties, "additionalProperties": False}
    if "pattern" in names:
        pattern = _without_lookarounds(names["pattern"])
        return {"patternProperties": {pattern: value}, "additionalProperties": False}
    return {}


def _without_lookarounds(pattern: str) -> str:
    """Drop each look-ahead and look-behind, so that `^(?!0)[0-9]+$` becomes `^[0-9]+$`."""
    kept = []
    depth = 0  # of the open brackets in a look-around
    for part in _PATTERN_PARTS.findall(pattern):
        if LOOKAROUND.fullmatch(part) or (depth and part == "("):
            depth += 1
        elif not depth:
            kept.append(part)
        elif part == ")":
            depth -= 1
    return "".join(kept)
