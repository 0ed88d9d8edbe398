"""Closes a schema's objects to further keys. A model would invent some."""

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


def closed(schema: Json) -> Json:
    """An object is closed if it lists `properties` and says nothing of others.

    One that is merged with other schemas is left open, since they may list further keys.
    """
    schema = deepcopy(schema)
    nodes = list(_walk(schema))
    merged = _merged(schema, nodes)
    for node in nodes:
        mentions_others = "additionalProperties" in node or "patternProperties" in node
        if node.get("properties") and not mentions_others and id(node) not in merged:
            for name in node.get("required", ()):
                node["properties"].setdefault(name, {})
            node["additionalProperties"] = False
    return schema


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
