"""Sends a batch's results to a file or to stdout, as JSON Lines or as a table."""

from __future__ import annotations

import io
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, redirect_stdout
from typing import TYPE_CHECKING

from dial.errors import DialError, InputError
from dial.jobs import sheets
from dial.jobs.batch import Answer, Batch
from dial.jobs.batch_output import BatchOutput
from dial.jobs.batch_table import Table
from dial.jobs.cases import Survey
from dial.jobs.tally import Tally
from dial.jsonio import Json
from dial.request.case import Case
from dial_cli.options.destination import BatchDestination, BatchFormat
from dial_cli.terminal import streams
from dial_cli.terminal.progress import counter
from dial_cli.views import amounts

if TYPE_CHECKING:
    from dial.engine.engine import Engine


class Results:
    """Writes and counts a batch's results. What it opens is closed with `stack`."""

    def __init__(self, destination: BatchDestination, stack: ExitStack) -> None:
        self.saved = _open_output(destination, stack)
        self.tally = Tally()
        self._column = destination.column
        asked = destination.format
        format = self.saved.format_type.name if self.saved else asked or BatchFormat.JSONL
        if asked and (asked != format or (self.saved and self.saved.separator == "\t")):
            raise InputError(
                f"--format {asked} disagrees with -o {destination.output}, whose name decides its "
                f"format. Leave --format out, or name a .{asked} file."
            )
        self.is_table = format != BatchFormat.JSONL
        if self._column is not None and not self.is_table:
            raise InputError(
                '--column names a column of a table, and in JSON Lines the answer is always "text".'
                " Use --format csv, -o FILE.csv or -o FILE.xlsx."
            )

    def start(
        self, job: Batch, engine: Engine, cases: Iterator[Case], survey: Survey | None, source: str
    ) -> Iterator[Case]:
        """Get ready to write, and return the cases that still need an answer."""
        self._table = Table(job, engine, survey, source, self._column)
        if self.saved:
            return self.saved.start(job, engine, self._table, cases, self.tally)
        return cases

    def write(self, answers: Iterable[Answer], lines: int) -> None:
        """Write each answer as it comes, and show the progress through the input's `lines`."""
        try:
            try:
                self._write_each(answers, lines)
            finally:
                if self.saved:
                    self.saved.finish()
                streams.notice_once(self._table.notes)
        except (KeyboardInterrupt, SystemExit):
            if self.saved:
                done = amounts.count(self.tally.done, "case")
                streams.notice(f"interrupted after {done}; --resume continues it.")
            raise

    def _write_each(self, answers: Iterable[Answer], lines: int) -> None:
        shows_progress = bool(self.saved) or not sys.stdout.isatty()
        with counter("Answering", shows_progress) as count, streams.reserved():
            count(0, lines)
            for answer in answers:
                streams.notice_once(answer.case.notes)
                record = answer.to_json()
                if isinstance(answer.result, DialError):
                    record["error"] = streams.spelled(record["error"])
                self._write_one(answer.case, record)
                self.tally.add(record)
                streams.notice_once(self._table.notes)
                count(answer.case.line, lines)

    def _write_one(self, case: Case, record: Json) -> None:
        if self.saved:
            self.saved.add(case, record)
        elif self.is_table:
            if not self._table.has_columns:
                self._table.choose_columns(case)
                _print_row(self._table.header)
            _print_row(self._table.row(case, record))
        else:
            streams.write_json(record)


def _print_row(values: Iterable[object]) -> None:
    streams.write(sheets.row(values).removesuffix("\r\n") + "\n")


def _open_output(destination: BatchDestination, stack: ExitStack) -> BatchOutput | None:
    """Open a file that can be resumed. For stdout or a device, return None and print there."""
    output = destination.output
    device = output and (output.is_char_device() or output.is_fifo())
    if output is None or str(output) == "-" or device:
        if destination.resume:
            raise InputError("--resume needs a regular file to go on with: -o FILE.")
        if output and device:
            unbuffered = output.open("wb", buffering=0)  # so that closing it cannot fail too
            text = io.TextIOWrapper(unbuffered, "utf-8", "backslashreplace", write_through=True)
            stack.enter_context(redirect_stdout(stack.enter_context(text)))
        return None
    return stack.enter_context(BatchOutput(output, destination.resume))
