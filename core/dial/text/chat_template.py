"""A model's chat template, run in a sandbox: it is code from a downloaded file."""

import json
import os
import time
from collections.abc import Sequence
from typing import Any, NoReturn

import jinja2
from jinja2.ext import Extension
from jinja2.nodes import Node
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

from dial.errors import InputError
from dial.text.messages import Message


class _Generation(Extension):
    """transformers' `{% generation %}` marks text for training, and changes nothing here."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> list[Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


def _refuse(reason: str) -> NoReturn:
    raise jinja2.TemplateError(reason)


def _now(form: str) -> str:
    epoch = os.environ.get("SOURCE_DATE_EPOCH")
    return time.strftime(form, time.gmtime(int(epoch)) if epoch else time.localtime())


def _to_json(value: object, ensure_ascii: bool = False, **options: Any) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


class ChatTemplate:
    def __init__(self, source: str, bos: str, eos: str) -> None:
        sandbox = ImmutableSandboxedEnvironment(
            trim_blocks=True,
            lstrip_blocks=True,
            extensions=["jinja2.ext.loopcontrols", _Generation],
        )
        sandbox.filters["tojson"] = _to_json
        names = {"bos_token": bos, "eos_token": eos, "raise_exception": _refuse}
        try:
            self._template = sandbox.from_string(source, names | {"strftime_now": _now})
        except jinja2.TemplateSyntaxError as error:
            raise InputError(
                f"the chat template is broken at line {error.lineno}: {error.message} "
                "Use --chat-template or --raw."
            ) from error

    def render(self, messages: Sequence[Message], think: bool) -> str:
        try:
            return self._template.render(
                messages=messages, add_generation_prompt=True, enable_thinking=think
            )
        except Exception as error:  # a template can raise whatever Python can
            raise InputError(f"the chat template refused these messages: {error}") from error
