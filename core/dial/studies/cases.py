"""A file of prompts, one to a line or as JSON Lines. `batch` and `sweep --prompts` both read it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from typing import Any, BinaryIO

from dial import files, jsonio
from dial.defaults import MAX_TEXT_BYTES
from dial.errors import InputError
from dial.jsonio import Json
from dial.sampling.sampler import ALIASES, NAMES
from dial.sampling.seeds import derive_seed
from dial.studies.recipe import Recipe

_RUN_KEYS = ("system", "seed", "max_tokens", "stop")
_KEYS = ("id", "prompt", "messages", "expect", *_RUN_KEYS, *NAMES)
_PLACEHOLDER = re.compile(r"\{([^\W\d][\w-]*(?: [\w-]+)*)\}")


@dataclass(frozen=True)
class Case:
    """One line. If it has an `error`, only its place, its id and its text mean anything."""

    line: int
    id: str | int
    source: str
    error: str | None = None
    content: str | Sequence[Mapping[str, str]] = ""
    fields: Json = field(default_factory=dict)
    overrides: Json = field(default_factory=dict)
    settings: Json = field(default_factory=dict)
    expect: str | None = None

    def recipe(self, base: Recipe) -> Recipe:
        return replace(base, **{"seed": derive_seed(base.seed, self.id), **self.overrides})


def read_cases(
    stream: BinaryIO,
    name: str,
    encoding: str = "utf-8",
    template: str | None = None,
    keep: Sequence[str] = (),
) -> Iterator[Case]:
    """Yield each line as it arrives. The first that is not blank decides the kind of file."""
    is_json = None
    spoken_for = {*keep, *_PLACEHOLDER.findall(template or "")}
    for number, line in enumerate(files.read_lines(stream, name, encoding), 1):
        if not (bare := line.lstrip("\ufeff").strip()):
            continue
        if is_json is None:
            is_json = _starts_json_lines(bare, name, template)
        case = Case(number, number, line)
        try:
            if len(line) > MAX_TEXT_BYTES:
                raise InputError(f"it {files.TOO_LARGE}.")
            files.checked(line, "it")
            if is_json:
                case = _identified(case, jsonio.loads(bare, "it"))
                case = _from_fields(case, template, spoken_for)
            else:
                fields = {"text": line.lstrip("\ufeff")}
                case = replace(case, fields=fields, content=_fill(template or "{text}", fields))
        except InputError as error:
            case = replace(case, error=str(error))
        yield case


def _starts_json_lines(line: str, name: str, template: str | None) -> bool:
    """A broken first object counts too: else every later one would be taken for a prompt."""
    if line.startswith("%PDF-") or "\0" in line:
        files.checked(line, name)
    if re.match(r'[\[{]$|\[\s*\{\s*"', line):
        raise InputError(
            f"{name} is one JSON document, and not one object on each line; "
            "`jq -c '.[]'` turns a list into that."
        )
    if re.match(r"""\{\s*(?:\}$|["'“].*?["'”]\s*:)""", line):
        return True
    if template and "{text}" not in template:
        raise InputError(f"{name} is plain lines, so the template needs {{text}} in it.")
    return False


def _identified(case: Case, fields: object) -> Case:
    if not isinstance(fields, dict):
        raise InputError("it is not a JSON object.")
    name = fields.get("id")
    if isinstance(name, bool) or not isinstance(name, str | int | None):
        raise InputError(f"id must be text or a whole number, not {name!r}.")
    return replace(case, id=case.id if name is None else name, fields=fields)


def _from_fields(case: Case, template: str | None, spoken_for: set[str]) -> Case:
    known: Json = {}
    for name, value in case.fields.items():
        key = name.strip().lower().replace("-", "_")
        key = ALIASES.get(key, key)
        if key in _KEYS and value is not None:
            known[key] = value
        elif key not in _KEYS and name not in spoken_for:
            _refuse_typo(name, key)
    for key in ("prompt", "system", "expect"):
        if not isinstance(known.get(key, ""), str):
            raise InputError(f"{key} must be text, not {known[key]!r}.")
    if "stop" in known:
        known["stop"] = (
            tuple(known["stop"]) if isinstance(known["stop"], list) else (known["stop"],)
        )
    return replace(
        case,
        content=_content(known, case.fields, template),
        overrides={key: known[key] for key in _RUN_KEYS if key in known},
        settings={key: known[key] for key in NAMES if key in known},
        expect=known.get("expect"),
    )


def _refuse_typo(name: str, key: str) -> None:
    """Other fields are the user's own, but a misspelt setting would be ignored in silence."""
    if near := get_close_matches(key, (*_RUN_KEYS, *NAMES, *ALIASES), n=1, cutoff=0.88):
        raise InputError(f"{name!r} is not a setting. Did you mean {near[0]!r}?")


def _content(known: Json, fields: Json, template: str | None) -> str | list[Mapping[str, str]]:
    if "messages" in known:
        if "prompt" in known or template:
            raise InputError("messages cannot go with a prompt or a template.")
        return checked_messages(known["messages"])
    if template:
        prompt = {"text": known["prompt"]} if "prompt" in known else {}
        return _fill(template, prompt | fields, strict=True)
    if not known.get("prompt", "").strip():
        raise InputError('it needs a "prompt" or "messages", or a --template for its fields.')
    return str(known["prompt"])


def checked_messages(messages: Any) -> list[Mapping[str, str]]:
    if not isinstance(messages, list) or not messages:
        raise InputError("messages must be a list that is not empty.")
    for message in messages:
        if not isinstance(message, dict) or not isinstance(message.get("content"), str):
            raise InputError('each message needs a "role", and text as its "content".')
        if not isinstance(message.get("role"), str) or not message["role"].isidentifier():
            raise InputError(f"{message.get('role')!r} is not a role, such as user or assistant.")
    return [{"role": message["role"], "content": message["content"]} for message in messages]


def _fill(template: str, fields: Json, strict: bool = False) -> str:
    """Replace each `{name}` that is a field. With `strict`, there must be at least one."""
    names = _PLACEHOLDER.findall(template)
    if strict and not fields.keys() & set(names):
        raise InputError(f"it has no field that the template names ({', '.join(names) or 'none'}).")

    def value(match: re.Match[str]) -> str:
        found = fields.get(match[1], match[0])
        return found if isinstance(found, str) else jsonio.dumps(found)

    return _PLACEHOLDER.sub(value, template)
