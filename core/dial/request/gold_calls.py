"""Reads a right answer that is one tool call or several."""

from collections.abc import Sequence
from typing import Any

from dial import jsonio
from dial.errors import InputError
from dial.jsonio import Json
from dial.text.messages import checked_call

_CALL_FORM = '{"name": ..., "arguments": {...}}'
_CALL_KEYS = {"name", "arguments"}


def calls_of(gold: object, tool_names: Sequence[str]) -> list[Json] | None:
    """The calls that a gold stands for, in dial's form or OpenAI's. None if it is something else.

    `tool_names` are those of the case's own tools. Only with some may a call leave out a part.
    """
    if isinstance(gold, str):
        gold = _parsed(gold.strip(), is_expected=bool(tool_names))
    items: Sequence[Any] = gold if isinstance(gold, list | tuple) else [gold]
    if not items or not all(_is_call(item, may_be_partial=bool(tool_names)) for item in items):
        return None
    calls = [checked_call(item)["function"] if "function" in item else item for item in items]
    for call in calls:
        if tool_names and "name" in call and call["name"] not in tool_names:
            raise InputError(
                f"its right answer calls {call['name']!r}, which is none of its tools, so it could "
                "never pass."
            )
    return calls


def _parsed(text: str, is_expected: bool) -> object:
    """A text as JSON, if it is that. Where a call is expected, a broken one is refused."""
    if not text.startswith(("{", "[", "<tool_call>")):
        return text
    try:
        return jsonio.loads(text, "it")
    except InputError as error:
        if is_expected and '"arguments"' in text:
            raise InputError(
                f"its right answer looks like a call, but is not JSON. Write {_CALL_FORM}, or an "
                "array of those."
            ) from error
        return text


def _is_call(item: object, may_be_partial: bool) -> bool:
    if not isinstance(item, dict) or not item:
        return False
    if isinstance(item.get("function"), dict):
        return set(item["function"]) == _CALL_KEYS
    return item.keys() == _CALL_KEYS or (may_be_partial and item.keys() < _CALL_KEYS)
