"""The one reader of requests: a line of a batch, a case of a sweep, or a dictionary from Python."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches

from dial.errors import InputError
from dial.jsonio import Json
from dial.request.prompt_template import PromptTemplate
from dial.request.request import Request
from dial.sampling.seeds import derive_seed
from dial.sampling.settings import ALIASES, NAMES
from dial.text.messages import Message, checked_messages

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


@dataclass(frozen=True, eq=False)
class Case:
    """One request among many."""

    line: int
    id: str | int | None
    """None for a sweep's only prompt."""
    request: Request | InputError
    """Or what is wrong with it."""
    source: str = ""
    """The line as it was written."""
    fields: Json = field(default_factory=dict)
    has_own_settings: bool = False
    expect: str | None = None

    def checked(self) -> Request:
        if isinstance(self.request, InputError):
            raise self.request
        return self.request

    @property
    def question(self) -> str:
        """The prompt, or its last message."""
        prompt = self.checked().prompt
        return prompt if isinstance(prompt, str) else prompt[-1]["content"]


class Reader:
    """Makes cases, each of which is `base` with its own fields laid over it."""

    def __init__(
        self, base: Request, template: str | None = None, keep: Sequence[str] = ()
    ) -> None:
        self._base = base
        self._keep = keep
        self.template = PromptTemplate(template) if template else None

    def from_all(self, items: Iterable[object]) -> Iterator[Case]:
        """Python's cases. Each is a dictionary or a prompt, or has been read already."""
        for line, item in enumerate(items, 1):
            if isinstance(item, Case):
                yield item
            else:
                yield (
                    self.from_text(line, item)
                    if isinstance(item, str)
                    else self.from_fields(line, item)
                )

    def from_text(self, line: int, text: str, source: str = "") -> Case:
        fields = {"text": text}
        try:
            prompt = self.template.fill(fields) if self.template else text
        except InputError as error:
            return Case(line, line, error, source)
        request = self._base.but(derive_seed(self._base.seed, line), prompt=prompt)
        return Case(line, line, request, source, fields)

    def from_fields(self, line: int, fields: object, source: str = "") -> Case:
        case = Case(line, line, self._base, source)
        try:
            case = _identified(case, fields)
            return self._filled(case)
        except InputError as error:
            return replace(case, request=error)

    def _filled(self, case: Case) -> Case:
        known: Json = {}
        for name, value in case.fields.items():
            if value is None or (self.template and name in self.template.names):
                continue  # the template's data is no setting
            if _key(name) in _KEYS:
                known[_key(name)] = value
            elif name not in self._keep:
                _refuse_near_miss(name)
        for key in ("prompt", "system", "expect"):
            if not isinstance(known.get(key, ""), str):
                raise InputError(f"{key} must be text, not {known[key]!r}.")
        own: Json = {"seed": derive_seed(self._base.seed, case.id)}
        own |= {key: known[key] for key in ("system", "stop") if key in known}
        own |= {key: _whole(known[key]) for key in ("seed", "max_tokens") if key in known}
        if settings := {key: known[key] for key in NAMES if key in known}:
            own["sampler"] = self._base.sampler.but(**settings)
        request = self._base.but(prompt=_content(known, case.fields, self.template), **own)
        return replace(
            case, request=request, has_own_settings=bool(settings), expect=known.get("expect")
        )


def are_cases(asked: object) -> bool:
    """Whether this is many requests, as against text, a request or one conversation's messages."""
    if isinstance(asked, list | tuple) and asked and isinstance(asked[0], Mapping):
        return not {"role", "content"} <= asked[0].keys()
    return isinstance(asked, Iterable) and not isinstance(asked, str | Mapping)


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


def _refuse_near_miss(name: str) -> None:
    """Other fields are the user's own, but one meant as a setting must not be ignored."""
    key = _key(name)
    if key in ("regex", "schema", "think"):
        raise InputError(f"{name!r} cannot be set for one line; use --{key}, or --keep {name}.")
    near = get_close_matches(key, (*_RUN_KEYS, *NAMES, *ALIASES), n=1, cutoff=0.88)
    if meant := _ELSEWHERE.get(key) or next(iter(near), None):
        raise InputError(f"{name!r} is not a setting. Did you mean {meant!r}?")


def _content(known: Json, fields: Json, template: PromptTemplate | None) -> str | list[Message]:
    if "messages" in known:
        messages = checked_messages(known["messages"])
        if "prompt" in known or template:
            raise InputError("messages cannot go with a prompt or a template.")
        if "system" in known and messages[0]["role"] == "system":
            raise InputError('it has both "system" and a system message.')
        return messages
    if template:
        return template.fill({"text": known["prompt"]} | fields if "prompt" in known else fields)
    if not known.get("prompt", "").strip():
        raise InputError('it needs a "prompt" or "messages", or a --template for its fields.')
    return str(known["prompt"])
