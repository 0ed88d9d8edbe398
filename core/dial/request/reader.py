"""The one reader of requests: a line of a batch, a case of a sweep, or a dictionary from Python."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from dial import defaults
from dial.errors import InputError, JobError
from dial.jsonio import Json
from dial.request import prompt_template
from dial.request.case import Case
from dial.request.fields import from_cells, key_of, settings_among, understood
from dial.request.gold import Gold
from dial.request.prompt_template import PromptTemplate, folded, listed, nearest, value_of
from dial.request.request import Content, Request
from dial.sampling.seeds import derive_seed
from dial.sampling.settings import NAMES
from dial.text.messages import checked_messages, is_message

T = TypeVar("T")
OWN_SETTINGS_REPLACED = "the settings given here replace the cases' own sampler settings."


@dataclass(frozen=True)
class Sheet:
    """What a row needs to know of its table."""

    semicolons: bool = False
    notes: tuple[str, ...] = ()


class Reader:
    """Makes cases, each of which is `base` with its own fields laid over it.

    A case that is wrong holds its error. Only a fault of the whole job is raised.
    """

    def __init__(
        self,
        base: Request,
        template: str | None = None,
        keep: Sequence[str] = (),
        same_settings: bool = False,
        literal: Mapping[str, str | None] | None = None,
        gold: str | None = None,
        strict: bool = False,
    ) -> None:
        """`literal` holds options, by name, in which a `{field}` would not be filled.

        If `strict`, no field may ride along.
        """
        self._strict = strict
        self._base, self._same_settings = base, same_settings
        self._keep = set(map(key_of, keep))
        self._literal = {"--system": base.system, "--prefill": base.prefill, **(literal or {})}
        self._first: list[str] | None = None
        self.unseen = {folded(name): name for name in keep}
        """The fields to keep that no case has had yet."""
        self.template = None if template is None else PromptTemplate(template)
        self._data = set(map(key_of, self.template.names)) if self.template else set()
        self._gold = gold
        if gold is not None:
            if key_of(gold) in (self._data or {"prompt", "messages"}):
                raise JobError(
                    f"--gold {gold} is part of the prompt, which would give the answer away."
                )
            self._data.add(key_of(gold))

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
        return self._read(Case(line, line, self._base, source, {"text": text}), {"prompt": text})

    def from_fields(self, line: int, fields: object, source: str = "") -> Case:
        if not isinstance(fields, Mapping):
            return Case(line, line, InputError("it is not a JSON object."), source)
        return self._read(
            Case(line, line, self._base, source, {str(k): v for k, v in fields.items()})
        )

    def from_row(self, line: int, number: int, cells: Json, sheet: Sheet, source: str) -> Case:
        """With a template, no column is a setting."""
        return self._read(
            Case(line, number, self._base, source, cells, notes=sheet.notes), sheet=sheet
        )

    def check_kept(self) -> None:
        """Call it once every case is read."""
        if self.unseen and self._first is not None:
            name = next(iter(self.unseen.values()))
            raise JobError(f"--keep {name}: no case has that field. {listed(self._first)}")

    def _read(self, case: Case, known: Json | None = None, sheet: Sheet | None = None) -> Case:
        if not self._strict:
            self._check_job(case.fields)
        try:
            fields = case.fields
            if sheet:
                settings = [
                    name for name in settings_among(fields) if key_of(name) not in self._data
                ]
                if self.template:
                    fields = {
                        k: v for k, v in fields.items() if key_of(k) in ("id", "prompt", "expect")
                    }
                elif settings:
                    note = f"these columns are taken as settings: {', '.join(settings)}."
                    case = replace(case, notes=(*case.notes, note))
                fields = from_cells(fields, sheet.semicolons)
            case = replace(case, id=_id(fields, case.id))
            known = known or understood(fields, self._data, self._keep, self._strict)
            if self._gold is not None:
                case = replace(
                    case,
                    gold=Gold.of(self._take_gold(case, known), bool(sheet and sheet.semicolons)),
                )
            return self._filled(case, known)
        except JobError:
            raise
        except InputError as error:
            return replace(case, request=error)

    def _take_gold(self, case: Case, known: Json) -> object:
        name = self._gold or ""
        gold = value_of(name, case.fields)
        if gold is None and name == "assistant" and "messages" in known:
            *asked, last = checked_messages(known["messages"])
            if asked and last["role"] == "assistant":
                known["messages"], gold = asked, last["content"]
        if gold is None or not str(gold).strip():
            raise InputError(f"it has no right answer in {name!r}.")
        return gold

    def _check_job(self, fields: Json) -> None:
        for name in fields if self.unseen else ():
            self.unseen.pop(folded(name), None)
        if self._first is not None:
            return
        self._first = list(fields)
        others = [name for name in fields if key_of(name) not in self._keep]
        for name in self.unseen.values():
            if meant := nearest(name, others):
                raise JobError(f"--keep {name} is no field. Did you mean {meant}? {listed(fields)}")
        if self._gold not in (None, "assistant") and folded(self._gold or "") not in map(
            folded, fields
        ):
            raise JobError(f"--gold {self._gold} is no field. {listed(fields)}")
        for option, text in self._literal.items():
            for name in prompt_template.blanks(re.sub(r"[$\\][pPN]?\{", "", text or "")):
                if option == "--expect" or folded(name) in map(folded, fields):
                    raise JobError(
                        f"{option} would take {{{name}}} as it is: --gold names the field with "
                        f"the right answer, and only --template fills in "
                        f"fields. {listed(fields)}"
                    )

    def _filled(self, case: Case, known: Json) -> Case:
        base, notes = self._base, list(case.notes)
        own: Json = {
            "seed": derive_seed(base.seed, case.id),
            "prompt": self._prompt(known, case.fields),
        }
        own |= options_in(known)
        if (
            "system" not in own
            and not isinstance(own["prompt"], str)
            and own["prompt"][0]["role"] == "system"
        ):
            own["system"] = None  # the case's own replaces the option
        if settings := {key: known[key] for key in NAMES if key in known}:
            if self._same_settings:
                notes.append(OWN_SETTINGS_REPLACED)
            else:
                own["sampler"] = base.sampler.but(**settings)
        if "model" in known:
            notes.append('the model that is loaded answers every case, whatever its "model" says.')
        if isinstance(case.fields.get("choices"), list) and not {"choices"} & (
            self._keep | self._data
        ):
            notes.append(
                '"choices" only rides along; "choice" holds the answer to a list of labels.'
            )
        notes += self.template.notes if self.template else ()
        expect = _typed("expect", _numeral(known["expect"]), str) if "expect" in known else None
        return replace(
            case, request=base.but(**own), own=frozenset(own), expect=expect, notes=tuple(notes)
        )

    def _prompt(self, known: Json, fields: Json) -> Content:
        prompt = known.get("prompt")
        if "messages" in known and (prompt is not None or self.template):
            raise InputError("messages cannot go with a prompt or a template.")
        if self.template:
            return self.template.fill(fields if prompt is None else {"text": prompt} | fields)
        if "messages" in known or (isinstance(prompt, list) and prompt and is_message(prompt[0])):
            return checked_messages(known.get("messages", prompt))
        if prompt is None or not _typed("prompt", prompt, str).strip():
            raise InputError(
                f'it needs a "prompt" or "messages", or a --template. {listed(fields)}'
            )
        return str(prompt)


def options_in(known: Json) -> Json:
    """The fields of a request among those that were understood, apart from its prompt and
    sampler.
    """
    own: Json = {}
    if known.get("seed", -1) != -1:  # other tools' word for any seed
        own["seed"] = _whole(known["seed"])
    if "max_tokens" in known:
        own["max_tokens"] = (
            defaults.NO_LIMIT if known["max_tokens"] in (-1, -2) else _whole(known["max_tokens"])
        )
    own |= {key: known[key] for key in ("stop", "constraint") if key in known}
    for key, kind in (("system", str), ("prefill", str), ("raw", bool), ("think", bool)):
        if key in known:
            own[key] = _typed(key, known[key], kind)
    return own


def are_cases(asked: object) -> bool:
    """Whether this is many requests, as against text, a request or one conversation's messages."""
    if isinstance(asked, list | tuple) and asked and is_message(asked[0]):
        return False
    return isinstance(asked, Iterable) and not isinstance(asked, str | Mapping)


def _id(fields: Json, usual: str | int | None) -> str | int | None:
    given = {key_of(name): value for name, value in fields.items()}
    name = given.get("id", given.get("custom_id"))
    name = name if isinstance(name, str) else _whole(name)
    if isinstance(name, bool) or not isinstance(name, str | int | None):
        raise InputError(f"id must be text or a whole number, not {name!r}.")
    return usual if name is None else name


def _numeral(value: object) -> object:
    """A pattern that matches this number, if it is one."""
    return re.escape(str(_whole(value))) if type(value) in (int, float) else value


def _typed(key: str, value: object, kind: type[T]) -> T:
    if not isinstance(value, kind):
        raise InputError(
            f"{key} must be {'text' if kind is str else 'true or false'}, not {value!r}."
        )
    return value


def _whole(value: object) -> object:
    """Spreadsheets and data frames write 4 as 4.0 or "4"."""
    digits = re.fullmatch(r"([0-9]{1,40})(\.0*)?", str(value))
    return int(digits[1]) if digits else value
