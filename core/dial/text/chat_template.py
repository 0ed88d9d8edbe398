"""A model's chat template, run in a sandbox: it is code from a downloaded file."""

import json
import os
import re
import time
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NoReturn

import jinja2
from jinja2.ext import Extension
from jinja2.nodes import Node
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

from dial.errors import InputError
from dial.jsonio import Json
from dial.text.messages import Message
from dial.text.prompt import AnswerStart
from dial.text.reasoning import format_of
from dial.text.splitter import part_after, without_reasoning

_TOOL_VARIABLES = ("tools", "xml_tools")  # the second is SmolLM3's


class _Generation(Extension):
    """transformers' `{% generation %}` marks text for training, and changes nothing here."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> list[Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


def _raise_exception(reason: str) -> NoReturn:
    raise jinja2.TemplateError(reason)


def _strftime_now(form: str) -> str:
    epoch = os.environ.get("SOURCE_DATE_EPOCH")
    return time.strftime(form, time.gmtime(int(epoch)) if epoch else time.localtime())


def _to_json(value: object, ensure_ascii: bool = False, **options: Any) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


class ChatTemplate:
    """Renders messages as text, with the variables and functions that transformers provides."""

    def __init__(self, source: str, bos: str, eos: str) -> None:
        self.format = format_of(source)
        mentioned = any(marker in source for marker in self.format.opens)
        self.knows_reasoning = mentioned or self.format.in_answer
        sandbox = ImmutableSandboxedEnvironment(
            trim_blocks=True,
            lstrip_blocks=True,
            extensions=["jinja2.ext.loopcontrols", _Generation],
        )
        sandbox.filters["tojson"] = _to_json
        names = {"bos_token": bos, "eos_token": eos, "raise_exception": _raise_exception}
        try:
            self._template = sandbox.from_string(source, names | {"strftime_now": _strftime_now})
        except jinja2.TemplateSyntaxError as error:
            raise InputError(
                f"the chat template is broken at line {error.lineno}: {error.message} "
                "Use `chat_template` or `raw`."
            ) from error

    def adapt(self, messages: Sequence[Message]) -> Sequence[Message]:
        """Fit the messages to this template, and refuse them if it would silently drop one.

        If the template has no system role, the system message joins the first user message.
        """
        if messages[0]["role"] == "system" and not self._has_system_role:
            system, *rest = messages
            user = rest.pop(0) if rest and rest[0]["role"] == "user" else {"role": "user"}
            merged = "\n\n".join(filter(None, [system["content"], user.get("content")]))
            messages = [{**user, "content": merged}, *rest]
        said = [each for each in messages if not each.keys() & {"tool_calls", "tool_call_id"}]
        roles = [message["role"] for message in said]
        turns = roles[1:] if roles[:1] == ["system"] else roles
        alternating = set(turns[::2]) == {"user"} and set(turns[1::2]) <= {"assistant"}
        lost = None if alternating else self._first_dropped(roles)
        if lost is not None:
            raise InputError(
                f"the chat template would drop message {lost + 1}, from the {roles[lost]}. "
                "Let the user and the assistant take turns, or give another `chat_template`."
            )
        return messages

    def without_reasoning(self, message: Message) -> Message:
        """Take the reasoning out of a message, if it is an earlier answer."""
        if message["role"] != "assistant" or not self.knows_reasoning:
            return message
        return {**message, "content": without_reasoning(self.format, message["content"])}

    @cached_property
    def _has_system_role(self) -> bool:
        try:
            return self._first_dropped(["system", "user"]) != 0
        except InputError:
            return False

    def _first_dropped(self, roles: Sequence[str]) -> int | None:
        """The index of the first message left out of a trial conversation with these roles."""
        probes = [{"role": role, "content": f"probe{n}probe"} for n, role in enumerate(roles)]
        seen = set(re.findall(r"probe(\d+)probe", self.render(probes, think=False)))
        return next((n for n in range(len(roles)) if str(n) not in seen), None)

    def answer_start(self, ending: str, think: bool) -> AnswerStart:
        """How the output will begin, given the text that the template put after the messages."""
        format = self.format
        part = part_after(format, ending)
        if (part or format.begins) == "thought":
            return AnswerStart(format, may_reason=True, part="thought")
        may_reason = (think or self.knows_reasoning) and part is None
        return AnswerStart(format, may_reason=format.framed or may_reason)

    def will_reason(self, think: bool) -> bool:
        """Whether reasoning is to be expected, and not only possible."""
        probe = [{"role": "user", "content": "probe"}]
        on = self.render(probe, think=True)
        off = self.render(probe, think=False)
        ending = (on if think else off).rpartition("probe")[2]
        if not self.format.opens or not self.answer_start(ending, think).may_reason:
            return False
        has_switch = on != off
        return think or not has_switch or self.format.always

    def render(self, messages: Sequence[Message], think: bool, tools: Sequence[Json] = ()) -> str:
        format = self.format
        variables = format.variables(think)
        if tools:
            variables |= dict.fromkeys(_TOOL_VARIABLES, tools)
        if format.past_answers:
            messages = [
                format.past_answers | dict(m) if m["role"] == "assistant" else m for m in messages
            ]
        try:
            text = self._template.render(messages=messages, add_generation_prompt=True, **variables)
        except Exception as error:  # a template can raise whatever Python can
            raise InputError(f"the chat template refused these messages: {error}") from error
        if format.skip and not think and text.rstrip().endswith(format.opens):
            return text.rstrip() + format.skip
        return text
