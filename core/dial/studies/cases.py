"""A file of prompts, one to a line or as JSON Lines. `batch` and `sweep --prompts` both read it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from typing import BinaryIO

from dial import files, jsonio
from dial.defaults import MAX_TEXT_BYTES
from dial.engine.messages import Message, checked_messages
from dial.errors import InputError
from dial.jsonio import Json
from dial.sampling.sampler import ALIASES, NAMES
from dial.sampling.seeds import derive_seed
from dial.studies.form import Form
from dial.studies.recipe import Recipe

_RUN_KEYS = ("system", "seed", "max_tokens", "stop")
_KEYS = ("id", "prompt", "messages", "expect", *_RUN_KEYS, *NAMES)
_ELSEWHERE = {  # other tools' names
    "max_new_tokens": "max_tokens",
    "n_predict": "max_tokens",
    "num_predict": "max_tokens",
    "repetition_penalty": "repeat_penalty",
    "typical_p": "typical",
    "logit_bias": "bias",
}
_JSON_CASE = re.compile(r'\{(.*,)?\s*"(prompt|messages)"\s*:.*\}$')


@dataclass(frozen=True)
class Case:
    """One line. If it has an `error`, only its place, its id and its text mean anything."""

    line: int
    id: str | int
    source: str
    error: str | None = None
    content: str | Sequence[Message] = ""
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
    form = Form(template) if template else None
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
                case = _from_fields(case, form, keep)
            elif not form and _JSON_CASE.match(bare):
                raise InputError("it is JSON, but the file's first line is not; remove that one.")
            else:
                fields = {"text": line.lstrip("\ufeff")}
                case = replace(
                    case, fields=fields, content=form.fill(fields) if form else fields["text"]
                )
        except InputError as error:
            case = replace(case, error=str(error))
        yield case


def _starts_json_lines(line: str, name: str, template: str | None) -> bool:
    """A broken first object counts too: else every later one would be taken for a prompt."""
    if files.PDF.match(line) or "\0" in line:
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
    name = next((value for key, value in fields.items() if _key(key) == "id"), None)
    name = name if isinstance(name, str) else _whole(name)
    if isinstance(name, bool) or not isinstance(name, str | int | None):
        raise InputError(f"id must be text or a whole number, not {name!r}.")
    return replace(case, id=case.id if name is None else name, fields=fields)


def _key(name: str) -> str:
    key = name.strip().lower().replace("-", "_")
    return ALIASES.get(key, key)


def _whole(value: object) -> object:
    """Spreadsheets and data frames write 4 as 4.0 or "4"."""
    digits = re.fullmatch(r"([0-9]{1,40})(\.0*)?", str(value))
    return int(digits[1]) if digits else value


def _from_fields(case: Case, form: Form | None, keep: Sequence[str]) -> Case:
    known: Json = {}
    for name, value in case.fields.items():
        if value is None or (form and name in form.names):  # the template's data is no setting
            continue
        if _key(name) in _KEYS:
            known[_key(name)] = value
        elif name not in keep:
            _refuse_near_miss(name)
    for key in ("prompt", "system", "expect"):
        if not isinstance(known.get(key, ""), str):
            raise InputError(f"{key} must be text, not {known[key]!r}.")
    overrides: Json = {key: _whole(known[key]) for key in ("seed", "max_tokens") if key in known}
    if "system" in known:
        overrides["system"] = known["system"]
    if (stop := known.get("stop")) is not None:
        overrides["stop"] = tuple(stop) if isinstance(stop, list) else (stop,)
    return replace(
        case,
        content=_content(known, case.fields, form),
        overrides=overrides,
        settings={key: known[key] for key in NAMES if key in known},
        expect=known.get("expect"),
    )


def _refuse_near_miss(name: str) -> None:
    """Other fields are the user's own, but one meant as a setting must not be ignored."""
    key = _key(name)
    if key in ("regex", "schema", "think"):
        raise InputError(f"{name!r} cannot be set for one line; use --{key}, or --keep {name}.")
    near = get_close_matches(key, (*_RUN_KEYS, *NAMES, *ALIASES), n=1, cutoff=0.88)
    if meant := _ELSEWHERE.get(key) or next(iter(near), None):
        raise InputError(f"{name!r} is not a setting. Did you mean {meant!r}?")


def _content(known: Json, fields: Json, form: Form | None) -> str | list[Message]:
    if "messages" in known:
        messages = checked_messages(known["messages"])
        if "prompt" in known or form:
            raise InputError("messages cannot go with a prompt or a template.")
        if "system" in known and messages[0]["role"] == "system":
            raise InputError('it has both "system" and a system message.')
        return messages
    if form:
        return form.fill({"text": known["prompt"]} | fields if "prompt" in known else fields)
    if not known.get("prompt", "").strip():
        raise InputError('it needs a "prompt" or "messages", or a --template for its fields.')
    return str(known["prompt"])
