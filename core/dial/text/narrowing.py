"""Rewrites a JSON Schema as a stricter one that llguidance can follow.

Whatever fits the narrowed schema also fits the one that was asked for.
"""

import re
from collections.abc import Iterator
from copy import deepcopy
from typing import Any
from urllib.parse import unquote

from dial.jsonio import Json

_KEYWORDS_WITH_NAMED_SCHEMAS = ("properties", "patternProperties", "$defs", "definitions")
_KEYWORDS_WITH_SCHEMAS = (
    "allOf",
    "anyOf",
    "oneOf",
    "prefixItems",
    "items",
    "additionalProperties",
    "additionalItems",
)
_UUID = "^x{8}-x{4}-Vx{3}-[89ab]x{3}-x{12}$".replace("x", "[0-9a-f]")  # V is its version
_FORMATS: dict[str, Json] = {  # pydantic's own formats, and what stands in for each
    **{name: {} for name in ("password", "binary", "path", "file-path", "directory-path")},
    **{f"uuid{n}": {"pattern": _UUID.replace("V", str(n))} for n in range(1, 9)},
    "ipvanyaddress": {"format": "ipv4"},
    "name-email": {"format": "email"},
    "uri-reference": {"format": "uri"},
    "multi-host-uri": {"format": "uri"},
}
LOWER_BOUNDS = ("minimum", "exclusiveMinimum")
UPPER_BOUNDS = ("maximum", "exclusiveMaximum")
LOOKAROUND = re.compile(r"\(\?<?[=!]")


def narrowed(schema: Json) -> Json:
    schema = deepcopy(schema)
    for node in walk(schema):
        _simplify(node)
    _forbid_extra_keys(schema)
    return schema


def _simplify(node: Json) -> None:
    """Reword what llguidance lacks, where it can be done."""
    if isinstance(node.get("format"), str) and node["format"] in _FORMATS and "pattern" not in node:
        node.update(_FORMATS[node.pop("format")])
    if node.get("uniqueItems") is False:
        del node["uniqueItems"]
    for key in LOWER_BOUNDS + UPPER_BOUNDS:
        bound = node.get(key)
        if isinstance(bound, int) and not isinstance(bound, bool):
            node[key] = max(-(2**53), bound) if key in LOWER_BOUNDS else min(2**53, bound)
    discriminator = node.get("discriminator")
    tag = discriminator.get("propertyName") if isinstance(discriminator, dict) else None
    if tag and "oneOf" in node and "anyOf" not in node:  # with its tag, a value fits only one
        node |= {"anyOf": node.pop("oneOf"), "required": [*node.get("required", ()), tag]}
    usable = [branch for branch in node.get("anyOf", ()) if not _looks_around(branch)]
    if usable:
        node["anyOf"] = usable  # pydantic's Decimal is a number, or a string with such a pattern


def _looks_around(node: object) -> bool:
    return isinstance(node, dict) and bool(LOOKAROUND.search(node.get("pattern", "")))


def _forbid_extra_keys(schema: Json) -> None:
    """Allow an object only the `properties` that it lists, since a model would invent others.

    An object is left alone if it has its own rule for other keys, or if it is merged with schemas
    that may list more.
    """
    nodes = list(walk(schema))
    merged = _merged(schema, nodes)
    for node in nodes:
        mentions_others = "additionalProperties" in node or "patternProperties" in node
        if node.get("properties") and not mentions_others and id(node) not in merged:
            for name in node.get("required", ()):
                node["properties"].setdefault(name, {})
            node["additionalProperties"] = False


def _merged(root: Json, nodes: list[Json]) -> set[int]:
    """The ids of the schemas that apply to one value together with another's properties."""
    found: set[int] = set()
    waiting = [part for node in nodes for part in _schemas_in(node.get("allOf"))]
    for node in nodes:
        branches = [
            *_schemas_in(node.get("anyOf")),
            *_schemas_in(node.get("oneOf")),
            *target(root, node),
        ]
        adds_keys = any(
            each.keys() & {"properties", "required", "$ref", "allOf"} for each in branches
        )
        if "allOf" in node or ("properties" in node and adds_keys):
            found.add(id(node))
            waiting += branches
    seen: set[int] = set()
    while waiting:
        node = waiting.pop()
        if id(node) not in seen:
            seen.add(id(node))
            waiting += [*_children(node), *target(root, node)]
    return found | seen


def walk(node: Json) -> Iterator[Json]:
    """A schema and each one inside it. A caller may change each before its children are found."""
    yield node
    for child in _children(node):
        yield from walk(child)


def _children(node: Json) -> Iterator[Json]:
    for key in _KEYWORDS_WITH_NAMED_SCHEMAS:
        if isinstance(named := node.get(key), dict):
            yield from _schemas_in(list(named.values()))
    for key in _KEYWORDS_WITH_SCHEMAS:
        yield from _schemas_in(node.get(key))


def _schemas_in(value: Any) -> list[Json]:
    items = value if isinstance(value, list) else [value]
    return [item for item in items if isinstance(item, dict)]


def target(root: Json, node: Json) -> list[Json]:
    """What the node's `$ref` points at in this document, if anything."""
    reference = node.get("$ref")
    if not isinstance(reference, str) or not reference.startswith("#"):
        return []
    found = root
    for escaped in unquote(reference).split("/")[1:]:
        key = escaped.replace("~1", "/").replace("~0", "~")
        found = found.get(key, {}) if isinstance(found, dict) else {}
    return _schemas_in(found)
