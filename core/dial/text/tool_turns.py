"""Puts tools, past calls and their results into a conversation, in a form that a template takes."""

from collections.abc import Sequence
from dataclasses import dataclass

from dial import jsonio
from dial.errors import InputError
from dial.jsonio import Json
from dial.text.call_formats import FORMATS, CallFormat, plain_format
from dial.text.chat_template import ChatTemplate
from dial.text.messages import Message, calls_in

TOOL_TAGS = ("<tool_call>", "</tool_call>", "<tool_response>", "</tool_response>")
"""Tags that a model may have as tokens, although its template never writes them."""
_RESULT = "The tool {name} returned:\n{content}"  # in words, since a model may copy a tag
_DESCRIPTION = """\
You can call these tools:

{tools}

To call one, write its name and its arguments like this, and wait for the result:
{example}

{rule}"""
_EXAMPLE = {"name": "tool_name", "arguments": {"parameter": "value"}}

_PROBE_SCHEMA = {
    "type": "object",
    "properties": {"key": {"type": "string", "description": "A key."}},
    "required": ["key"],
}
_PROBE_FUNCTION = {"name": "probe", "description": "probe tool", "parameters": _PROBE_SCHEMA}
_PROBE_TOOLS = [{"type": "function", "function": _PROBE_FUNCTION}]
_PROBE_CALL = {"name": "probe", "arguments": {"key": "probe value"}}
_PROBE_TURNS: list[Message] = [
    {"role": "user", "content": "A question."},
    {"role": "assistant", "content": "", "tool_calls": [{"id": "", "function": _PROBE_CALL}]},
    {"role": "tool", "content": "probe result", "tool_call_id": ""},
]


@dataclass(frozen=True)
class Layout:
    """How one template is given tools, and the format in which its model then calls them."""

    format: CallFormat
    shows_tools: bool = False
    """Whether the template describes tools. If not, the system message does."""
    shows_calls: bool = False
    """Whether the template writes past calls and results. If not, they become plain turns."""

    def arranged(
        self, messages: Sequence[Message], tools: Sequence[Json], required: bool
    ) -> list[Message]:
        """The messages to render, with whatever the template would leave out written into them."""
        turns = _numbered(messages)
        if not self.shows_calls:
            turns = _as_plain_turns(turns, self.format)
        if self.shows_tools or not tools:
            return turns
        description = _DESCRIPTION.format(
            tools="\n".join(jsonio.dumps(tool["function"]) for tool in tools),
            example=self.format.written([_EXAMPLE]),
            rule="Call a tool now." if required else "If you need no tool, answer in words.",
        )
        if turns[0]["role"] == "system":
            return [_with_more(turns[0], description), *turns[1:]]
        return [{"role": "system", "content": description}, *turns]


def layouts_of(template: ChatTemplate, source: str) -> list[Layout]:
    """The layouts to try in turn: the family's own if a trial shows it, and then the plain one."""
    trial = _trial(template, _numbered(_PROBE_TURNS)) or _trial(template, _PROBE_TURNS[:1])
    plain = Layout(plain_format(f"{source} {trial}"))
    if "probe tool" not in trial:
        return [plain]
    for format in FORMATS:
        up_to_arguments = format.start + format.head + "probe" + format.middle + "{"
        if up_to_arguments in trial:
            return [Layout(format, shows_tools=True, shows_calls="probe result" in trial), plain]
        if format.instruction and format.instruction in trial:
            return [Layout(format, shows_tools=True), plain]
    return [plain]


def _trial(template: ChatTemplate, messages: Sequence[Message]) -> str:
    try:
        return template.render(messages, think=False, tools=_PROBE_TOOLS)
    except InputError:
        return ""


def _numbered(messages: Sequence[Message]) -> list[Message]:
    """Give each call an id that any template takes, and each result its call's id and name.

    Mistral's templates want nine letters and digits. A client's random ids would also make the
    same conversation a different prompt each time.
    """
    turns: list[Message] = []
    latest: dict[str, Json] = {}
    count = 0
    for message in messages:
        changes: Json = {}
        for call in message.get("tool_calls", ()):
            count += 1
            latest[call["id"]] = {**call, "id": f"call{count:05}", "type": "function"}
            changes.setdefault("tool_calls", []).append(latest[call["id"]])
        if message["role"] == "tool":
            call = latest[message["tool_call_id"]]
            changes = {"tool_call_id": call["id"], "name": call["function"]["name"]}
        turns.append({**message, **changes})
    return turns


def _as_plain_turns(messages: Sequence[Message], format: CallFormat) -> list[Message]:
    """Write calls into the assistant's text, and their results into the user's next turn."""
    turns: list[Message] = []
    follows_result = False
    for message in messages:
        turn = {key: value for key, value in message.items() if key != "tool_calls"}
        if calls := calls_in(message):
            turn = _with_more(turn, format.written(calls))
        elif message["role"] == "tool":
            turn = {"role": "user", "content": _RESULT.format_map(message)}
        if follows_result and turn["role"] == "user":
            turn = _with_more(turns.pop(), turn["content"])
        turns.append(turn)
        follows_result = message["role"] == "tool"
    return turns


def _with_more(message: Message, text: str) -> Json:
    """A message with another paragraph at its end."""
    return {**message, "content": "\n\n".join(filter(None, [message["content"], text]))}
