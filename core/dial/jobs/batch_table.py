"""The columns of a batch's table, whether it goes to stdout, a CSV file or a workbook."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePath
from typing import TYPE_CHECKING

from dial import files
from dial.engine.run import CALIBRATED_FIELDS
from dial.errors import InputError
from dial.jobs import sheets
from dial.jobs.batch import Batch
from dial.jobs.cases import Survey
from dial.jobs.tally import problem_of
from dial.jsonio import Json
from dial.request.case import Case
from dial.request.parsing import dial_name
from dial.request.prompt_template import normal_name
from dial.request.schema_fields import properties_of

if TYPE_CHECKING:
    from dial.engine.engine import Engine

_TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xlsm", ".xls", ".ods")


@dataclass(frozen=True)
class Column:
    """A column of results. It shows one key of each result, or of each result's JSON answer."""

    name: str
    key: str
    in_answer: bool = False


def _result_keys(job: Batch, engine: Engine, inputs: Sequence[str]) -> list[str]:
    """The keys of a result that get a column, in order, after the answer's own."""
    request = job.request
    keys = ["finish", "seed", "error"]
    if job.is_judged(inputs):
        keys.append("passed")
    if job.judges.options.judge_model:
        keys.append("judged_by")
    if request.vote > 1:
        keys.append("votes")
    if request.labels:
        keys.append("choices")
    if request.calibration:
        keys += [key for key in CALIBRATED_FIELDS if key != "runner_up" or request.labels]
    cases_may_think = any(dial_name(name) in ("think", "think_budget") for name in inputs)
    if not request.raw and engine.prompter.will_reason(request.think or cases_may_think):
        keys.append("reasoning")
    return keys


class Table:
    """Lays out a batch's rows: the input's columns, and then those of the results.

    `source` is the input's name, and `answer_name` is the name given for the answer's column.
    """

    def __init__(
        self,
        job: Batch,
        engine: Engine,
        survey: Survey | None,
        source: str,
        answer_name: str | None,
    ) -> None:
        self._job = job
        self._engine = engine
        self._survey = survey
        self._answer_name = answer_name
        self.is_from_excel = bool(survey and survey.from_excel)
        self.is_from_table = PurePath(source).suffix.lower() in _TABLE_SUFFIXES
        """Whether the input is a table, whose numbers are read as text."""
        self.inputs: list[str] = []
        self.results: list[Column] = []
        self.header: list[str] = []
        self.notes: dict[str, None] = {}
        """Notices for the user about what the table could not show as asked, in order."""
        if answer_name is not None:
            self._check_answer_name(answer_name, survey.columns if survey else [])

    @property
    def has_columns(self) -> bool:
        return bool(self.header)

    def choose_columns(self, first: Case) -> None:
        """Choose the columns of a new table. A pipe has no survey, so its first case decides."""
        self.inputs = self._survey.columns if self._survey else list(first.fields)
        if self._answer_name is not None:
            self._check_answer_name(self._answer_name, self.inputs)
        self.results = self._result_columns(self._answer_name or "text")
        names = [column.name for column in self.results]
        self.header = [*_renamed(self.inputs, names, "input_"), *names]

    def keep_columns(self, inputs: list[str], header: list[str]) -> None:
        """Take the columns of a table that is being resumed, which may lack some of today's."""
        self.inputs = inputs
        self.header = header
        answer_name, *names = header[len(inputs) :]
        if self._answer_name and sheets.cell(self._answer_name) != sheets.cell(answer_name):
            self.notes[
                f"`column` {self._answer_name} is not used: a resumed file keeps its header, and "
                f"this one has the answer under {answer_name!r}."
            ] = None
        # A CSV file's header has been through `sheets.cell`, which changes no name twice.
        answer, *others = self._result_columns(answer_name)
        known = {sheets.cell(column.name): column for column in others}
        self.results = [answer]
        self.results += [known.get(sheets.cell(name), Column(name, name)) for name in names]

    def row(self, case: Case, record: Json) -> list[object]:
        """The values of a case and its result, one for each column."""
        for name in case.fields:
            if name not in self.inputs:
                self.notes[f"{name!r} has no column: the header was written without it."] = None
        record = record | {"error": problem_of(record)}
        needs_answer = any(column.in_answer for column in self.results)
        answer = _answer_fields(record) if needs_answer else {}
        values: list[object] = [case.fields.get(name) for name in self.inputs]
        for column in self.results:
            values.append((answer if column.in_answer else record).get(column.key))
        return values

    def _result_columns(self, answer_name: str) -> list[Column]:
        keys = _result_keys(self._job, self._engine, self.inputs)
        columns = [Column(answer_name, "text"), *(Column(key, key) for key in keys)]
        properties = list(properties_of(self._job.request.constraint))
        names = _renamed(properties, [answer_name, *keys], "answer_")
        for name, key in zip(names, properties, strict=True):
            columns.append(Column(name, key, in_answer=True))
        return columns

    def _check_answer_name(self, name: str, inputs: Sequence[str]) -> None:
        if not files.encodable(name, "`column`").strip():
            raise InputError("`column` is empty; give the answer's column a name.")
        others = _result_keys(self._job, self._engine, inputs)
        others += properties_of(self._job.request.constraint)
        if name != "text" and normal_name(name) in map(normal_name, others):
            raise InputError(
                f"`column` {name} is the name of another column of results; choose one that is "
                f"not among {', '.join(others)}."
            )


def _renamed(names: Sequence[str], reserved: Iterable[str], prefix: str) -> list[str]:
    """Put `prefix` before each name that is reserved, as often as it takes to make it unique."""
    clashing = set(map(normal_name, reserved))
    taken = clashing | set(map(normal_name, names))
    renamed = []
    for name in names:
        if normal_name(name) in clashing:
            while normal_name(name) in taken:
                name = f"{prefix}{name}"
            taken.add(normal_name(name))
        renamed.append(name)
    return renamed


def _answer_fields(record: Json) -> Json:
    """The fields of a result's answer. One that is no JSON object, as when cut short, has none."""
    with suppress(ValueError, RecursionError):
        answer = json.loads(record.get("text", ""))
        if isinstance(answer, dict):
            return answer
    return {}
