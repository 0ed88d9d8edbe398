"""How each family of models writes a tool call, as data, and the one parser that reads them all."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from dial import jsonio
from dial.jsonio import Json

TOOL_NAME = re.compile(r"[A-Za-z0-9_.:/-]{1,128}")


@dataclass(frozen=True)
class CallFormat:
    """The text around one family's calls, whose arguments are a JSON object.

    A model writes `start`, its calls with `between` them, and `end`. Each call is `head`, the
    tool's name, `middle`, the arguments and `tail`. It may leave out the white space in these.
    """

    name: str
    marker: str
    """The beginning of that text, which shows that a call has begun. A family may have none."""
    start: str = ""
    head: str = '{"name": "'
    middle: str = '", "arguments": '
    tail: str = "}"
    between: str | None = ", "
    """None if the family makes only one call in a turn."""
    end: str = ""
    instruction: str | None = None
    """A prompt that holds this text asks for this format, even if it shows no past call."""
    other_markers: tuple[str, ...] = ()
    """Each of these counts as `marker`, since the model may write it out of habit."""

    def openings(self, names: Sequence[str]) -> dict[str, str]:
        """Each text that begins a call of one of these tools, and what it stands for.

        With no marker, only a tool's name tells a call from an answer in JSON.
        """
        if self.marker:
            return dict.fromkeys((self.marker, *self.other_markers), self.marker)
        heads = (self.head, self.head.replace(" ", ""))
        named = [head + name + self.middle[0] for head in heads for name in names]
        return {each: each for each in named}

    def written(self, calls: Sequence[Json]) -> str:
        """Some calls, each a `name` and its `arguments`, as the model would write them."""
        texts = [
            self.head + call["name"] + self.middle + jsonio.dumps(call["arguments"]) + self.tail
            for call in calls
        ]
        return self.start + (self.between or "\n").join(texts) + self.end

    def parsed(self, text: str) -> Iterator[Json]:
        """The calls in a finished text that follows this format."""
        middle = re.escape(self.middle).replace(r"\ ", " ?")
        before_arguments = re.compile(f"({TOOL_NAME.pattern}){middle}(?={{)")
        position = 0
        while found := before_arguments.search(text, position):
            arguments, position = json.JSONDecoder().raw_decode(text, found.end())
            yield {"name": found[1], "arguments": arguments}


HERMES = CallFormat(
    "Hermes",  # also Qwen 2.5 and 3, Granite 4 and SmolLM3
    "<tool_call>",
    head='<tool_call>\n{"name": "',
    tail="}\n</tool_call>",
    between="\n",
    instruction='<tool_call>\n{"name": ',
)
FORMATS = (
    HERMES,
    CallFormat("Llama 3", "", middle='", "parameters": ', between=None),
    CallFormat(
        "Mistral", "[TOOL_CALLS]", head="[TOOL_CALLS]", middle="[ARGS]", tail="", between=""
    ),
    CallFormat("Mistral Nemo", "[TOOL_CALLS]", start="[TOOL_CALLS][", end="]"),
    CallFormat("Nemotron Nano 2", "<TOOLCALL>", start="<TOOLCALL>[", end="]</TOOLCALL>"),
    CallFormat(
        "MiniMax M1", "<tool_calls>", start="<tool_calls>\n", between="\n", end="\n</tool_calls>"
    ),
    CallFormat(
        "Functionary 3.1",
        "<function=",
        head="<function=",
        middle=">",
        tail="</function>",
        between="",
    ),
    CallFormat(
        "Apertus",
        "<|tools_prefix|>",
        start="<|tools_prefix|>[",
        head='{"',
        middle='": ',
        end="]<|tools_suffix|>",
    ),
)

_CALL_TAG = re.compile(r"[<\[][^<>\[\]\s/'\"]*(?:tool|function)[_▁]?call[\w:|｜▁]*[>\]]", re.I)
_UNANNOUNCED_MARKERS = (
    "<|tool_call_start|>",  # LFM2
    "<|tool_call|>",  # Granite 3
    "<|START_ACTION|>",  # Command
    "<|content_invoke_tool_json|>",  # Inkling
    '<function name="',  # MiniCPM
    "]<]minimax[>[",
)
"""Markers that `_CALL_TAG` would not find in their families' templates."""


def plain_format(template_text: str) -> CallFormat:
    """The format for a family whose own is unknown, given all the text that its template writes.

    The family's own markers begin a call too, so that none of them reaches an answer.
    """
    tags = [tag for tag in _CALL_TAG.findall(template_text) if tag[0] == "<" or tag.isupper()]
    markers = dict.fromkeys([*tags, *_UNANNOUNCED_MARKERS])
    return replace(HERMES, name="plain", other_markers=tuple(markers))


def as_text(calls: Sequence[Json]) -> str:
    """Calls as a judge sees them, whatever the family: one JSON object, or an array of several."""
    return jsonio.dumps(calls[0] if len(calls) == 1 else calls)
