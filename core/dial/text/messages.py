"""The messages of a conversation, in the forms that chat APIs and training files give them."""

from collections.abc import Mapping
from itertools import groupby
from typing import Any

from dial import defaults, jsonio
from dial.errors import InputError
from dial.jsonio import Json
from dial.text.call_formats import as_text

Message = Mapping[str, Any]

_ROLES = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "human": "user",
    "assistant": "assistant",
    "gpt": "assistant",
    "tool": "tool",
}
_UNSUPPORTED_KEYS = ("function_call", "images", "audio")


class _Checked(dict[str, Any]):
    """A message that has been checked, so that a chat's every turn need not check it again."""


def checked_messages(messages: object) -> list[Message]:
    """Check messages, and give each text `content` and a `role` under dial's own name for it.

    A past call's arguments become an object, and results are put in the order of their calls.
    """
    if not isinstance(messages, list | tuple) or not messages:
        raise InputError("messages must be a list that is not empty.")
    checked: list[Message] = []
    for is_result, group in groupby(map(_checked, messages), lambda each: each["role"] == "tool"):
        if is_result:
            checked += _matched(list(group), checked[-1] if checked else {})
        else:
            checked += group
    return checked


def calls_in(message: Message) -> list[Json]:
    """The calls that a checked message makes, each as a `name` and its `arguments`."""
    return [call["function"] for call in message.get("tool_calls", ())]


def text_of(message: Message) -> str:
    """What a checked message says, as a judge sees it: its calls as JSON, or else its text."""
    calls = calls_in(message)
    return as_text(calls) if calls else str(message["content"])


def is_message(value: object) -> bool:
    if not isinstance(value, Mapping):
        return False
    return {"role", "content"} <= value.keys() or {"from", "value"} <= value.keys()


def _checked(message: object) -> Json:
    if type(message) is _Checked:
        return message
    if not isinstance(message, Mapping):
        raise InputError('each message needs a "role", and text as its "content".')
    for key in _UNSUPPORTED_KEYS:
        if message.get(key):
            raise InputError(f"a message has {key!r}, which dial cannot pass to a model.")
    role = message.get("role", message.get("from"))
    known = _ROLES.get(role.strip().lower()) if isinstance(role, str) else None
    if not known:
        raise InputError(
            f"{role!r} is not a role that dial knows: system, user, assistant or tool."
        )
    content = message.get("content", message.get("value"))
    calls = message.get("tool_calls")
    if calls and content is None:
        content = ""
    checked = _Checked(role=known, content=_text(content))
    if name := message.get("name"):
        if not isinstance(name, str):
            raise InputError(f"a message's name must be text, not {name!r}.")
        checked["name"] = name
    if known == "tool":
        checked["tool_call_id"] = message.get("tool_call_id")
    if calls:
        if known != "assistant" or not isinstance(calls, list | tuple):
            raise InputError('"tool_calls" must be a list, in a message from the assistant.')
        checked["tool_calls"] = [checked_call(call, number) for number, call in enumerate(calls)]
    return checked


def checked_call(call: object, number: int = 0) -> Json:
    """Check a past call. One with no id, as in a training file, is known by its number."""
    function = call.get("function") if isinstance(call, dict) else None
    if not isinstance(call, dict) or not isinstance(function, dict) or not function.get("name"):
        raise InputError('each of a message\'s "tool_calls" needs a "function" with a "name".')
    name = str(function["name"])
    arguments = function.get("arguments") or {}
    if isinstance(arguments, str):
        arguments = jsonio.loads(arguments, f'in "tool_calls", the text of {name}\'s arguments')
    if not isinstance(arguments, dict):
        raise InputError(f'in "tool_calls", the arguments of {name} must be a JSON object.')
    if _is_deeper(arguments, defaults.MAX_SCHEMA_DEPTH):
        raise InputError(f'in "tool_calls", the arguments of {name} are nested too deeply.')
    return {"id": str(call.get("id") or number), "function": {"name": name, "arguments": arguments}}


def _is_deeper(value: object, levels: int) -> bool:
    """Whether a JSON value is nested more than this many levels deep."""
    if not isinstance(value, dict | list):
        return False
    children = value.values() if isinstance(value, dict) else value
    return not levels or any(_is_deeper(child, levels - 1) for child in children)


def _matched(results: list[Json], asking: Message) -> list[Json]:
    """Match results to the calls of the message before them: by their ids, or else in order."""
    ids = [call["id"] for call in asking.get("tool_calls", ())]
    for number, result in enumerate(results):
        if result["tool_call_id"] is None and number < len(ids):
            result["tool_call_id"] = ids[number]
        if result["tool_call_id"] not in ids:
            raise InputError(
                "a tool's message must follow the assistant's \"tool_calls\", and have the id of "
                'one of them as its "tool_call_id".'
            )
    return sorted(results, key=lambda result: ids.index(result["tool_call_id"]))


def _text(content: object) -> str:
    if isinstance(content, str):
        return content
    if isinstance(content, Mapping):
        raise InputError('a message\'s "content" is an object. Send it as JSON text.')
    if not isinstance(content, list | tuple):
        raise InputError('each message needs a "role", and text as its "content".')
    return "\n".join(map(_text_of_part, content))


def _text_of_part(part: object) -> str:
    if isinstance(part, str):
        return part
    kind = part
    if isinstance(part, Mapping):
        kind = part.get("type", "text")
        if kind in ("text", "input_text", "output_text") and isinstance(part.get("text"), str):
            return str(part["text"])
    raise InputError(f"a message has a part of type {kind!r}, and dial reads only text.")
