"""The messages of a conversation."""

from collections.abc import Mapping

from dial.errors import InputError

Message = Mapping[str, str]


def checked_messages(messages: object) -> list[Message]:
    if not isinstance(messages, list | tuple) or not messages:
        raise InputError("messages must be a list that is not empty.")
    for message in messages:
        if not isinstance(message, Mapping) or not isinstance(message.get("content"), str):
            raise InputError('each message needs a "role", and text as its "content".')
        if not isinstance(message.get("role"), str) or not message["role"].isidentifier():
            raise InputError(f"{message.get('role')!r} is not a role, such as user or assistant.")
    return [{"role": message["role"], "content": message["content"]} for message in messages]
