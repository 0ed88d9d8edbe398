"""A file of cases, of whatever kind. A batch and a sweep both read it."""

import codecs
import itertools
import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePath
from typing import BinaryIO

from dial import files, jsonio
from dial.defaults import MAX_TEXT_BYTES
from dial.errors import InputError, JobError
from dial.jobs import delimited, tables
from dial.jobs.delimited import DelimitedTable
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
        files.encoding_name(self.encoding)  # refuses an unknown one, even for a workbook
        if self._suffix in _WORKBOOKS:
            from dial.jobs.workbooks import reading  # only a workbook pays for the imports

            yield from reading.cases(self.stream, name, self.sheet, reader)
        elif self.sheet is not None:
            kinds = ", ".join(_WORKBOOKS)
            raise InputError(f"`sheet` is for a workbook ({kinds}), and {name} is not one.")
        else:
            yield from self._text_cases(reader)

    def _text_cases(self, reader: Reader) -> Iterator[Case]:
        name = self.name
        can_reread = self.stream.seekable() and not self.stream.isatty()
        start = self.stream.tell() if can_reread else 0
        first, texts = _first_line(self._texts())
        if files.PDF.match(first) or "\0" in first:
            files.checked_text(first, name)  # refuses it
        is_json = bool(_JSON_OBJECT.match(first))  # a broken one too, or the rest would be prompts
        if first == "{" or (is_json and self._suffix == ".json" and _is_unfinished(first)):
            whole = _whole_object(texts, name)
            yield from _items(_wrapped_cases(whole, reader) or [whole], reader)
        elif _JSON_ARRAY.match(first) or (self._suffix == ".json" and first.startswith("[")):
            yield from _items(_array_items(texts, name), reader)
        elif is_json:
            yield from _json_lines(files.lines_of(texts), reader)
        elif first and self._is_table(first, reader):
            if can_reread:
                DelimitedTable(files.lines_of(texts), name, reader).check_quotes()
                self.stream.seek(start)
                texts = self._texts()
            yield from DelimitedTable(files.lines_of(texts), name, reader).cases()
        elif first and reader.blanks and not reader.blanks & reader.prompt_blanks:
            raise InputError(
                f"{name} is plain lines, so the template needs {{text}} in it. If it is a table, "
                "add a header row that names the template's fields."
            )
        else:
            yield from _lines(files.lines_of(texts), False, reader)

    def _texts(self) -> Iterator[str]:
        return files.decode(files.chunks(self.stream), self.name, self.encoding)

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
        cells, _ = delimited.split_header(first, reader)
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
        is_utf8 = files.encoding_name(self.encoding) == "utf-8"
        if not read_all and self._suffix == ".json":
            lines = 0  # its lines say nothing of how many items it has
        elif not read_all:
            self.stream.seek(start)
            lines = sum(chunk.count(b"\n") for chunk in files.chunks(self.stream))
        size = self.stream.seek(0, os.SEEK_END) - start
        self.stream.seek(start)
        return Survey(lines, size, list(columns), from_excel=has_bom or is_workbook or not is_utf8)


@dataclass(frozen=True)
class Survey:
    """What is known of a file of cases before its job starts."""

    lines: int
    """About how many, or 0 if that is not known."""
    size: int
    """In bytes."""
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


def _is_unfinished(first: str) -> bool:
    """Whether a JSON object goes on after its first line. Only a short line is seen whole."""
    return len(first) < 2**15 and first.endswith(("[", "{", ",")) and not first.endswith("},")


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


def _json_lines(lines: Iterator[str], reader: Reader) -> Iterator[Case]:
    """Yield a case for each line of JSON, unless the only line wraps a list of cases."""
    seen = _up_to_text(lines)
    wrapped = None
    with suppress(InputError):  # `_lines` reports it
        only = files.checked_text(seen[-1].lstrip("\ufeff"), "it")
        wrapped = _wrapped_cases(jsonio.loads(only, "it"), reader)
    if wrapped:
        following = _up_to_text(lines)
        if not "".join(following).strip():
            return _items(wrapped, reader)
        seen += following
    return _lines(itertools.chain(seen, lines), True, reader)


def _up_to_text(lines: Iterator[str]) -> list[str]:
    """Take lines until one is not blank."""
    taken = []
    for line in lines:
        taken.append(line)
        if line.lstrip("\ufeff").strip():
            break
    return taken


def _items(items: Iterable[object], reader: Reader) -> Iterator[Case]:
    for number, item in enumerate(items, 1):
        yield reader.from_item(number, item, jsonio.dumps(item))


def _whole_object(texts: Iterator[str], name: str) -> object:
    """Read a file that is one JSON object over several lines."""
    parts = []
    size = 0
    for text in texts:
        parts.append(text)
        size += len(text)
        if size > MAX_TEXT_BYTES:
            raise InputError(f"{name} {files.TOO_LARGE} for one JSON object; use JSON Lines.")
    return jsonio.loads(files.checked_text("".join(parts).lstrip("\ufeff"), name), name)


def _wrapped_cases(whole: object, reader: Reader) -> list[object] | None:
    """The list of cases inside an object that is no case itself, as a data set may be published.

    That is its only list of objects that have the job's fields, or are called "examples".
    """
    if not isinstance(whole, dict) or tables.header_score(whole, reader):
        return None
    lists = []
    for name, items in whole.items():
        are_objects = isinstance(items, list) and items and isinstance(items[0], dict)
        if are_objects and (name == "examples" or tables.header_score(items[0], reader)):
            lists.append(items)
    return lists[0] if len(lists) == 1 else None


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
