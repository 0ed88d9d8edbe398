"""The one reader of cases: a line of a file, a row of a table, a dictionary or a server's body."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from dial.errors import InputError, JobError
from dial.jsonio import Json
from dial.request import field, prompt_template
from dial.request.case import Case
from dial.request.gold_fields import GoldFields
from dial.request.job_templates import JobTemplates
from dial.request.parsing import from_cells, key_of, parse_fields, settings_among
from dial.request.prompt_template import fields_hint, nearest, normal_name
from dial.request.request import Content, Request
from dial.sampling.settings import NAMES as SETTING_NAMES
from dial.text.messages import checked_messages, is_message

OWN_SETTINGS_REPLACED = "the settings given here replace the cases' own sampler settings."


@dataclass(frozen=True)
class Sheet:
    """The facts about a table that matter to each of its rows."""

    semicolons: bool = False
    """Whether semicolons separate its cells. Its numbers may then have decimal commas."""
    notes: tuple[str, ...] = ()


class Reader:
    """Turns a job's inputs into cases.

    A case that is wrong holds its error. Only a fault of the whole job is raised, as a `JobError`.

    - `requests` are those that the cases will be merged with.
    - `gold` finds a case's right answer, and `keep` names the fields that are data.
    - `literal` maps options to their texts. These are not templates, so a `{field}` is refused.
    - With `same_settings`, the cases' own sampler settings are left out.
    - With `strict`, a field that dial does not know is refused, where it would count as data.
    """

    def __init__(
        self,
        requests: Sequence[Request],
        *,
        gold: GoldFields | None = None,
        keep: Sequence[str] = (),
        literal: Mapping[str, str | None] | None = None,
        same_settings: bool = False,
        strict: bool = False,
    ) -> None:
        self._gold, self._same_settings, self._strict = gold, same_settings, strict
        self._keep = set(map(key_of, keep))
        self.other_columns = set(map(normal_name, [*keep, *(gold.names if gold else ())]))
        """The fields that the job needs besides those of the prompt."""
        self._constraints = list(dict.fromkeys(filter(None, (r.constraint for r in requests))))
        self._literal = dict.fromkeys((literal or {}).items())
        for request in requests:
            self._literal |= {("system", request.system): None, ("prefill", request.prefill): None}
        self._templates = JobTemplates(requests, fills_messages=strict)
        self._first_fields: list[str] | None = None
        self.unseen_keep = {normal_name(name): name for name in keep}
        """The fields to keep that no case has had yet."""
        self.blanks = self._templates.fields
        """The names that the templates fill. It is empty if there is no template."""
        self.prompt_blanks = self._templates.prompt_blanks
        """The names that a plain line or a `prompt` column fills."""
        self._data = set(map(key_of, self._templates.names))
        """The fields that are never settings, since a template or `gold` names them."""
        in_prompt = set(self._data) or {"prompt", "messages"}
        if self.blanks & self.prompt_blanks:
            in_prompt.add("prompt")
        for name in gold.names if gold else ():
            if key_of(name) in in_prompt:
                raise JobError(
                    f"`gold` {name} is part of the prompt, which would give the answer away."
                )
            self._data.add(key_of(name))

    def from_all(self, items: Iterable[object]) -> Iterator[Case]:
        """Read Python's cases, each of which is a prompt or a dictionary."""
        return (self.from_item(line, item) for line, item in enumerate(items, 1))

    def from_item(self, line: int, item: object, source: str = "") -> Case:
        if isinstance(item, str):
            return self._read(Case(line, line, source=source, fields={"text": item}), item)
        return self.from_fields(line, item, source)

    def from_fields(self, line: int, fields: object, source: str = "") -> Case:
        if not isinstance(fields, Mapping):
            return Case(line, line, source=source, error=InputError("it is not a JSON object."))
        named = {str(name): value for name, value in fields.items()}
        return self._read(Case(line, line, source=source, fields=named))

    def from_row(self, line: int, number: int, cells: Json, sheet: Sheet, source: str) -> Case:
        """Read a table's row. `number`, its default id, counts the rows that are not blank."""
        case = Case(line, number, source=source, fields=cells, notes=sheet.notes)
        return self._read(case, sheet=sheet)

    def from_prompt(self, prompt: Content) -> Case:
        """Make the only case of a sweep or a comparison. What is wrong with it is raised."""
        self.check_one_prompt()
        if not isinstance(prompt, str):
            prompt = self._prompt(None, prompt, {}) or ""
        case = Case(1, None, Request(prompt), fields={"prompt": prompt})
        return self._templates.checked_prompt(case)

    def check_one_prompt(self) -> None:
        """Refuse the options that make sense only for a file of cases."""
        if self._gold is not None or self._keep:
            raise InputError(
                "`gold` and `keep` name fields of cases, and this is one prompt. Give the cases "
                "as a file: on the command line with `prompts`, or in Python as a pathlib.Path."
            )

    def check_kept(self) -> None:
        """Refuse a field to keep that no case had. Call it once every case is read."""
        if self.unseen_keep and self._first_fields is not None:
            name = next(iter(self.unseen_keep.values()))
            hint = fields_hint(self._first_fields)
            raise JobError(f"`keep` {name}: no case has that field. {hint}")

    def _read(self, case: Case, text: str | None = None, sheet: Sheet | None = None) -> Case:
        """Complete a case from its fields, or from `text` if it is a plain prompt."""
        if not self._strict:
            self._check_job(case.fields)
        try:
            fields = case.fields if text is None else {"prompt": text}
            if sheet:
                case = replace(case, notes=(*case.notes, *self._notes_on_columns(fields)))
                fields = from_cells(self._request_cells(fields), sheet.semicolons)
            case = replace(case, id=_case_id(fields, case.id))
            data = self._data if text is None else ()
            known = parse_fields(fields, data, self._keep, self._strict)
            if self._gold:
                case = self._with_gold(self._gold, case, known, bool(sheet and sheet.semicolons))
            return self._templates.checked(self._with_request(case, known))
        except JobError:
            raise
        except InputError as error:
            return replace(case, error=error)

    def _request_cells(self, cells: Json) -> Json:
        """The cells that may be part of the request. With a template, no column is a setting."""
        if not self.blanks:
            return cells
        return {name: cells[name] for name in cells if key_of(name) in ("id", "prompt", "expect")}

    def _notes_on_columns(self, cells: Json) -> Iterator[str]:
        names = [name for name in settings_among(cells) if key_of(name) not in self._data]
        if names and not self.blanks:
            yield f"these columns are taken as settings: {', '.join(names)}."

    def _with_gold(self, golds: GoldFields, case: Case, known: Json, semicolons: bool) -> Case:
        """Give the case its right answer. If that is the last message, `known` loses it."""
        constraints = [known["constraint"]] if "constraint" in known else self._constraints
        gold = golds.read(case.fields, known, constraints, semicolons)
        if gold and (reason := golds.why_unreachable(gold, constraints)):
            raise JobError(f"line {case.line}: {reason}")
        return replace(case, gold=gold, lacks_gold=gold is None)

    def _check_job(self, fields: Json) -> None:
        """Tick off the fields to keep, and check the job's options if this is the first case."""
        if self.unseen_keep:
            for name in fields:
                self.unseen_keep.pop(normal_name(name), None)
        if self._first_fields is None:
            self._first_fields = list(fields)
            self._check_options(fields)

    def _check_options(self, fields: Json) -> None:
        """Refuse an option that names a field wrongly, going by the first case's fields."""
        present = set(map(normal_name, fields))
        hint = fields_hint(fields)
        others = [name for name in fields if key_of(name) not in self._keep]
        for name in self.unseen_keep.values():
            if meant := nearest(name, others):
                raise JobError(f"`keep` {name} is no field. Did you mean {meant}? {hint}")
        for name in self._gold.names if self._gold else ():
            if name != "assistant" and normal_name(name) not in present:
                raise JobError(f"`gold` {name} is no field. {hint}")
        for option, text in self._literal:
            # A shell's ${x} and a regular expression's \p{L} are not blanks.
            text = re.sub(r"[$\\][pPN]?\{", "", text or "")
            for name in prompt_template.blanks(text):
                is_repeat = option in ("expect", "check") and name.isdigit()
                is_field = normal_name(name) in present and not is_repeat
                if is_field or (option == "expect" and prompt_template.is_words(name)):
                    raise JobError(
                        f"`{option}` would take {{{name}}} as it is: `gold` names the field with "
                        f"the right answer, and only `template` fills in fields. {hint}"
                    )

    def _with_request(self, case: Case, known: Json) -> Case:
        """Give the case its request, its pattern and its notes. `known` is used up."""
        notes = list(case.notes)
        known.pop("id", None)
        if known.pop("model", None) is not None:
            notes.append('the model that is loaded answers every case, whatever its "model" says.')
        if self._same_settings and known.keys() & SETTING_NAMES:
            notes.append(OWN_SETTINGS_REPLACED)
            known = {name: known[name] for name in known if name not in SETTING_NAMES}
        is_data = "choices" in self._keep | self._data
        if isinstance(case.fields.get("choices"), list) and not is_data:
            notes.append('"choices" is taken as data; "choice" holds the answer to some labels.')
        expect = _expect_pattern(known.pop("expect", None))
        prompt = self._prompt(known.pop("prompt", None), known.pop("messages", None), case.fields)
        return replace(case, request=Request(prompt, **known), expect=expect, notes=tuple(notes))

    def _prompt(self, prompt: object, messages: object, fields: Json) -> Content | None:
        """A case's prompt or messages, checked. With a template, it may have neither."""
        if messages is not None and (prompt is not None or not self._templates.take_messages):
            raise InputError("messages cannot go with a prompt or a template.")
        if messages is not None:
            return checked_messages(messages)
        if not self._templates.need_prompt:
            return prompt if isinstance(prompt, str) else None
        if isinstance(prompt, list) and prompt and is_message(prompt[0]):
            return checked_messages(prompt)
        if prompt is None or not field.text(prompt, "prompt").strip():
            raise InputError(
                f'it needs a "prompt" or "messages", or a `template`. {fields_hint(fields)}'
            )
        return str(prompt)


def are_cases(asked: object) -> bool:
    """Whether this is a collection of cases, and not text, a request or one chat's messages."""
    if isinstance(asked, list | tuple) and asked and is_message(asked[0]):
        return False
    return isinstance(asked, Iterable) and not isinstance(asked, str | Mapping)


def _case_id(fields: Json, default: str | int | None) -> str | int | None:
    given = {key_of(name): value for name, value in fields.items()}
    name = given.get("id", given.get("custom_id"))
    if not isinstance(name, str):
        name = field.as_whole(name)
    if isinstance(name, bool) or not isinstance(name, str | int | None):
        raise InputError(f"id must be text or a whole number, not {name!r}.")
    return default if name is None else name


def _expect_pattern(expect: object) -> str | None:
    """A case's `expect` as a regular expression. A number matches itself."""
    if type(expect) in (int, float):
        return re.escape(str(field.as_whole(expect)))
    return None if expect is None else field.text(expect, "expect")
