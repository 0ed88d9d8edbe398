"""A file of cases, of whatever kind. A batch and a sweep both read it."""

import codecs
import itertools
import json
import re
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePath
from typing import BinaryIO

from dial import files, jsonio
from dial.defaults import MAX_TEXT_BYTES
from dial.errors import InputError, JobError
from dial.jobs import tables
from dial.request.case import Case
from dial.request.gold_fields import NO_GOLD_AT_ALL
from dial.request.reader import Reader

_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_JSON_CASE = re.compile(r'\{(.*,)?\s*"(prompt|messages)"\s*:.*\}$')
_JSON_OBJECT = re.compile(r"""\{\s*(?:\}$|["'“].*?["'”]\s*:)""")
_JSON_ARRAY = re.compile(r'\[$|\[\s*\{\s*("|$)')
_BETWEEN_ITEMS = re.compile(r"[\s,]*")


@dataclass
class CaseFile:
    stream: BinaryIO
    name: str
    encoding: str = "utf-8"
    sheet: str | None = None
    """Which sheet of a workbook to read."""
    only_lines: bool = False
    """Never read the file as a table, so as to resume a job of dial 0.1, which had no tables."""

    @property
    def _suffix(self) -> str:
        return "" if self.only_lines else PurePath(self.name).suffix.lower()

    def cases(self, reader: Reader) -> Iterator[Case]:
        """Yield each case as it arrives. The file's name, or else first line, gives its kind."""
        name = self.name
        if self._suffix == ".numbers":
            raise InputError(f"{name} is a Numbers file; export it as CSV or Excel.")
        if self._suffix in _WORKBOOKS:
            yield from tables.from_workbook(self.stream, name, reader)
            return
        first, texts = _first_line(files.decode(files.chunks(self.stream), name, self.encoding))
        if files.PDF.match(first) or "\0" in first:
            files.checked_text(first, name)  # refuses it
        is_json = bool(_JSON_OBJECT.match(first))  # a broken one too, or the rest would be prompts
        if first == "{":
            yield _single_object(texts, name, reader)
        elif _JSON_ARRAY.match(first) or (self._suffix == ".json" and first.startswith("[")):
            for number, item in enumerate(_array_items(texts, name), 1):
                yield reader.from_item(number, item, jsonio.dumps(item))
        elif first and not is_json and self._is_table(first, reader):
            yield from tables.from_text(files.lines_of(texts), name, reader)
        elif first and not is_json and reader.blanks and not reader.blanks & reader.prompt_blanks:
            raise InputError(f"{name} is plain lines, so the template needs {{text}} in it.")
        else:
            yield from _lines(files.lines_of(texts), is_json, reader)

    def peek(self, reader: Reader) -> list[Case]:
        """Read every case, and leave the file to be read again. A pipe is first copied to disk."""
        if not files.is_regular(self.stream):
            copy = tempfile.TemporaryFile()  # noqa: SIM115
            shutil.copyfileobj(self.stream, copy)
            copy.seek(0)
            self.stream = copy
        start = self.stream.tell()
        cases = list(self.cases(reader))
        self.stream.seek(start)
        return cases

    def _is_table(self, first: str, reader: Reader) -> bool:
        cells, _ = tables.split_header(first, reader)
        is_header = len(cells) > 1 and tables.header_score(cells, reader) == 1
        return self._suffix in (".csv", ".tsv") or (is_header and not self.only_lines)

    def survey(self, reader: Reader, whole: bool) -> "Survey | None":
        """Look through the file before the job starts, and refuse a job that is wrong for it.

        With `whole`, every case is read: to find every column, or to check every gold. A pipe
        cannot be read twice, so it gives None.
        """
        if not files.is_regular(self.stream):
            return None
        start = self.stream.tell()
        is_workbook = self._suffix in _WORKBOOKS
        read_all = whole or is_workbook
        lines = 0
        columns: dict[str, None] = {}
        all_lack_gold = True
        for case in self.cases(reader):
            all_lack_gold &= case.lacks_gold
            columns |= dict.fromkeys(case.fields)
            lines = case.line
            if case.fields and not reader.unseen_keep and not read_all:
                break
        reader.check_kept()
        if lines and all_lack_gold:
            raise InputError(NO_GOLD_AT_ALL)

        self.stream.seek(start)
        has_bom = self.stream.read(3).startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE))
        is_utf8 = codecs.lookup(self.encoding).name == "utf-8"
        if not read_all and self._suffix == ".json":
            lines = 0  # its lines say nothing of how many items it has
        elif not read_all:
            lines = sum(chunk.count(b"\n") for chunk in files.chunks(self.stream))
        self.stream.seek(start)
        return Survey(lines, list(columns), from_excel=has_bom or is_workbook or not is_utf8)


@dataclass(frozen=True)
class Survey:
    """What is known of a file of cases before its job starts."""

    lines: int
    """About how many, or 0 if that is not known."""
    columns: list[str]
    from_excel: bool


def _first_line(texts: Iterator[str]) -> tuple[str, Iterator[str]]:
    """The start of the first line that is not blank, and all the text. No more is waited for."""
    seen = ""
    for text in texts:
        seen += text
        bare = seen.lstrip("\ufeff").lstrip()
        if "\n" in bare or len(seen) > 2**16:
            break
    first = seen.lstrip("\ufeff").lstrip().partition("\n")[0].strip()
    return first, itertools.chain([seen], texts)


def _lines(lines: Iterator[str], is_json: bool, reader: Reader) -> Iterator[Case]:
    """Yield a case for each line of JSON, or of plain text, that is not blank."""
    for number, line in enumerate(lines, 1):
        bare = line.lstrip("\ufeff").strip()
        if not bare:
            continue
        try:
            if len(line) > MAX_TEXT_BYTES:
                raise InputError(f"it {files.TOO_LARGE}.")
            files.checked_text(line, "it")
            if is_json:
                case = reader.from_fields(number, jsonio.loads(bare, "it"), line)
            elif not reader.blanks and _JSON_CASE.match(bare):
                raise InputError("it is JSON, but the file's first line is not; remove that one.")
            else:
                case = reader.from_item(number, line.lstrip("\ufeff"), line)
        except JobError:
            raise
        except InputError as error:
            case = Case(number, number, source=line, error=error)
        yield case


def _single_object(texts: Iterator[str], name: str, reader: Reader) -> Case:
    """Read a file that is one JSON object over several lines, as one case."""
    text = "".join(itertools.islice(texts, MAX_TEXT_BYTES // 2**16))
    item = jsonio.loads(files.checked_text(text.lstrip("\ufeff"), name), name)
    return reader.from_item(1, item, jsonio.dumps(item))


def _array_items(texts: Iterator[str], name: str) -> Iterator[object]:
    """The items of a JSON array, which is never in memory whole."""
    text = next(texts).partition("[")[2]
    at = count = 0
    while True:
        at = _BETWEEN_ITEMS.match(text, at).end()  # type: ignore[union-attr]  # it always matches
        if text[at : at + 1] == "]":
            if text[at + 1 :].strip() or any(map(str.strip, texts)):
                raise InputError(f"{name} goes on after its JSON array ends.")
            return
        try:
            item, at = jsonio.DECODER.raw_decode(text, at)
        except InputError as error:
            raise InputError(f"item {count + 1} of {name} {error}") from error
        except (json.JSONDecodeError, RecursionError) as error:
            # The item may only be incomplete. Read as much again, and try once more.
            unparsed = len(text) - at
            more = "".join(itertools.islice(filter(None, texts), 1 + unparsed // 2**16))
            if not more or unparsed > MAX_TEXT_BYTES:
                raise InputError(
                    f"item {count + 1} of {name} is not valid JSON, or {files.TOO_LARGE}."
                ) from error
            text = text[at:] + more
            at = 0
        else:
            count += 1
            yield item
