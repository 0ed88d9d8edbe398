"""The schema that is followed. Whatever fits it also fits the one that was asked for."""

import re
from collections.abc import Iterator
from copy import deepcopy
from typing import Any
from urllib.parse import unquote

from dial.jsonio import Json

_NAMED = ("properties", "patternProperties", "$defs", "definitions")
_LISTED = (
    "allOf",
    "anyOf",
    "oneOf",
    "prefixItems",
    "items",
    "additionalProperties",
    "additionalItems",
)


_FORMATS: dict[str, Json] = {  # pydantic's own
    **{name: {} for name in ("password", "binary", "path", "file-path", "directory-path")},
    **{
        f"uuid{n}": {
            "pattern": f"^x{{8}}-x{{4}}-{n}x{{3}}-[89ab]x{{3}}-x{{12}}$".replace("x", "[0-9a-f]")
        }
        for n in range(1, 9)
    },
    "ipvanyaddress": {"format": "ipv4"},
    "name-email": {"format": "email"},
    "uri-reference": {"format": "uri"},
    "multi-host-uri": {"format": "uri"},
}
BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")
LOOKAROUND = re.compile(r"\(\?<?[=!]")


def narrowed(schema: Json) -> Json:
    schema = deepcopy(schema)
    for node in _walk(schema):
        _simplify(node)
    _close(schema)
    return schema


def _simplify(node: Json) -> None:
    """Reword what llguidance lacks, where it can be done."""
    if isinstance(node.get("format"), str) and node["format"] in _FORMATS and "pattern" not in node:
        node.update(_FORMATS[node.pop("format")])
    if node.get("uniqueItems") is False:
        del node["uniqueItems"]
    for key in BOUNDS:
        if isinstance(node.get(key), int) and not isinstance(node[key], bool):
            node[key] = max(-(2**53), node[key]) if "inimum" in key else min(2**53, node[key])
    tag = (
        node["discriminator"].get("propertyName")
        if isinstance(node.get("discriminator"), dict)
        else None
    )
    if tag and "oneOf" in node and "anyOf" not in node:  # with its tag, a value fits only one
        node |= {"anyOf": node.pop("oneOf"), "required": [*node.get("required", ()), tag]}
    branches = node.get("anyOf", ())
    if usable := [
        each
        for each in branches
        if not (isinstance(each, dict) and LOOKAROUND.search(each.get("pattern", "")))
    ]:
        node["anyOf"] = usable  # a Decimal is a number, or a string with such a pattern


def _close(schema: Json) -> None:
    """A model would invent keys, so an object that lists `properties` gets no others.

    One that speaks of others is left, as is one that is merged with schemas that may list more.
    """
    nodes = list(_walk(schema))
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
    waiting = [part for node in nodes for part in _each(node.get("allOf"))]
    for node in nodes:
        branches = [*_each(node.get("anyOf")), *_each(node.get("oneOf")), *_target(root, node)]
        adds_keys = any(
            each.keys() & {"properties", "required", "$ref", "allOf"} for each in branches
        )
        if "allOf" in node or ("properties" in node and adds_keys):
            found.add(id(node))
            waiting += branches
    seen: set[int] = set()
    while waiting:
        if id(node := waiting.pop()) not in seen:
            seen.add(id(node))
            waiting += [*_children(node), *_target(root, node)]
    return found | seen


def _walk(node: Json) -> Iterator[Json]:
    yield node
    for child in _children(node):
        yield from _walk(child)


def _children(node: Json) -> Iterator[Json]:
    for key in _NAMED:
        if isinstance(named := node.get(key), dict):
            yield from _each(list(named.values()))
    for key in _LISTED:
        yield from _each(node.get(key))


def _each(value: Any) -> list[Json]:
    return [
        each for each in (value if isinstance(value, list) else [value]) if isinstance(each, dict)
    ]


def _target(root: Json, node: Json) -> list[Json]:
    """What the node's `$ref` points at in this document, if anything."""
    reference, target = node.get("$ref"), root
    if not isinstance(reference, str) or not reference.startswith("#"):
        return []
    for key in unquote(reference).split("/")[1:]:
        target = (
            target.get(key.replace("~1", "/").replace("~0", "~"), {})
            if isinstance(target, dict)
            else {}
        )
    return _each(target)
