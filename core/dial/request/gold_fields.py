"""Finds a case's gold answer in the fields that the job names."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from dial.errors import InputError
from dial.jsonio import Json
from dial.request import answers
from dial.request.gold import Gold, is_missing
from dial.request.gold_calls import calls_of
from dial.request.prompt_template import value_of
from dial.request.schema_fields import properties_of
from dial.text.constraint import Constraint
from dial.text.messages import checked_messages, text_of
from dial.text.tools import checked_tools

NO_GOLD_AT_ALL = "no case has a right answer in the field that `gold` names."
_LISTED = 12


@dataclass(frozen=True)
class GoldFields:
    names: Sequence[str]
    extract: Callable[[str], str | None] = lambda text: None
    """Finds the answer in a gold of several lines, if it can."""
    must_be_label: bool = True
    """Whether a gold is compared with the whole answer, so that under a choice it is a label."""

    def read(
        self, fields: Json, known: Json, constraints: Sequence[Constraint], semicolons: bool
    ) -> Gold | None:
        """Read one case's gold. `known` is its request, and loses a last message that is the gold.

        Several names, or one that is a property of the schema, are fields of a JSON answer.
        """
        values = {name: _value(name, fields, known, semicolons) for name in self.names}
        name, value = next(iter(values.items()))
        is_property = any(value_of(name, properties_of(each)) is not None for each in constraints)
        if len(values) > 1 or (is_property and not _is_whole_answer(name, value)):
            present = {name: value for name, value in values.items() if not is_missing(value)}
            return Gold.of(present) if present else None
        tools = checked_tools(known.get("tools", ()), "tools")
        if calls := calls_of(value, [tool["function"]["name"] for tool in tools]):
            return Gold.of_calls(calls)
        if isinstance(value, str) and _is_worked_solution(value):
            extracted = Gold.of(self.extract(value))
            if extracted:
                return replace(extracted, text=value.strip())
        return Gold.of(value)

    def why_unreachable(self, gold: Gold, constraints: Sequence[Constraint]) -> str | None:
        """Say so if none of a choice's labels is this right answer."""
        for labels in (each.labels for each in constraints if each.labels and self.must_be_label):
            if not gold.among(labels):
                listed = ", ".join(labels[:_LISTED]) + (" and more" if labels[_LISTED:] else "")
                return (
                    f"its right answer {gold.short[:60]!r} is none of the labels ({listed}), so "
                    "it could never pass. Correct it, or add it as a `choice`."
                )
        return None


def no_gold_note(lines: Sequence[int]) -> str:
    """Name the cases that have no right answer, by their lines."""
    listed = ", ".join(map(str, lines[:_LISTED])) + (" and more" if lines[_LISTED:] else "")
    if len(lines) == 1:
        return f"line {listed} has no right answer, so it is in no pass rate."
    return (
        f"{len(lines):,} cases have no right answer, so they are in no pass rate: lines {listed}."
    )


def _value(name: str, fields: Json, known: Json, semicolons: bool) -> object:
    value = value_of(name, fields)
    if value is None and name == "assistant" and "messages" in known:
        *asked, last = checked_messages(known["messages"])
        if asked and last["role"] == "assistant":
            known["messages"] = asked
            return text_of(last)
    text = str(value).strip()
    if semicolons and re.fullmatch(r"-?[1-9][0-9]{0,2},[0-9]{3}", text):
        either = f"{text.replace(',', '')} or {text.replace(',', '.')}"
        raise InputError(
            f"its right answer {text} is ambiguous in a file with semicolons; write {either}."
        )
    return value


def _is_worked_solution(text: str) -> bool:
    """Whether a gold is several lines that are not JSON, and mark no answer."""
    text = text.strip()
    return "\n" in text and answers.marked(text) is None and text[0] not in "{["


def _is_whole_answer(name: str, value: object) -> bool:
    """Whether a column called `name` holds an object that has that property itself."""
    found = answers.json_of(value) if isinstance(value, str) else value
    return isinstance(found, dict) and value_of(name, found) is not None
