"""Whether OpenAI takes a JSON Schema with `strict`, without which it does not enforce it."""

from collections.abc import Iterator

from dial.jsonio import Json
from dial.text.narrowing import walk

_KEYWORDS = """type enum const anyOf $ref $defs definitions $schema title description
    properties required additionalProperties items minItems maxItems
    pattern format minLength maxLength
    minimum maximum exclusiveMinimum exclusiveMaximum multipleOf"""
_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid")
_MAX_ENUM_VALUES = 1000
_MAX_DEPTH = 10


def obstacles(schema: Json) -> list[str]:
    """Name what OpenAI's strict mode refuses in this schema. Empty if it takes it."""
    found = []
    if schema.get("type") != "object" or "anyOf" in schema:
        found.append("an answer that is not one object")
    nodes = list(walk(schema))
    for node in nodes:
        found += _obstacles_in(node)
    if sum(len(node.get("enum", ())) for node in nodes) > _MAX_ENUM_VALUES:
        found.append(f"more than {_MAX_ENUM_VALUES:,} enum values")
    if _depth(schema) > _MAX_DEPTH:
        found.append(f"more than {_MAX_DEPTH} levels")
    return list(dict.fromkeys(found))


def _obstacles_in(node: Json) -> Iterator[str]:
    """What is refused in one schema, apart from those inside it."""
    yield from (f'"{keyword}"' for keyword in node if keyword not in _KEYWORDS.split())
    kinds = node.get("type", [])
    properties = node.get("properties", {})
    is_untyped = not node.keys() & {"type", "anyOf", "oneOf", "allOf", "$ref"}
    if is_untyped or not all(isinstance(each, dict) for each in properties.values()):
        yield "a value with no type"
    if "object" in kinds and node.get("additionalProperties") is not False:
        yield "an object that may have any keys"
    if "array" in kinds and not isinstance(node.get("items"), dict):
        yield 'an array with no "items"'
    if "$ref" in node and len(node) > 1:
        yield 'other keywords beside "$ref"'
    if "format" in node and node["format"] not in _FORMATS:
        yield f'the format "{node["format"]}"'
    for name in properties:
        if name not in node.get("required", ()):
            yield f'the optional property "{name}"'


def _depth(node: object) -> int:
    """How many objects deep a schema goes, without following references."""
    if not isinstance(node, dict):
        return 0
    inside = [1 + _depth(each) for each in node.get("properties", {}).values()]
    beside = [_depth(each) for each in (node.get("items"), *node.get("anyOf", ()))]
    return max(inside + beside)
