"""A file of prompts, one to a line or as JSON Lines. `batch` and `sweep --prompts` both read it."""

import re
from collections.abc import Iterator
from typing import BinaryIO

from dial import files, jsonio
from dial.defaults import MAX_TEXT_BYTES
from dial.errors import InputError, JobError
from dial.request.case import Case
from dial.request.reader import Reader

_JSON_CASE = re.compile(r'\{(.*,)?\s*"(prompt|messages)"\s*:.*\}$')


def read_cases(stream: BinaryIO, name: str, encoding: str, reader: Reader) -> Iterator[Case]:
    """Yield each line as it arrives. The first that is not blank decides the kind of file."""
    is_json = None
    for number, line in enumerate(files.read_lines(stream, name, encoding), 1):
        if not (bare := line.lstrip("\ufeff").strip()):
            continue
        if is_json is None:
            is_json = _starts_json_lines(bare, name)
            if not is_json and reader.template and "text" not in reader.template.names:
                raise InputError(f"{name} is plain lines, so the template needs {{text}} in it.")
        try:
            if len(line) > MAX_TEXT_BYTES:
                raise InputError(f"it {files.TOO_LARGE}.")
            files.checked(line, "it")
            if is_json:
                case = reader.from_fields(number, jsonio.loads(bare, "it"), line)
            elif not reader.template and _JSON_CASE.match(bare):
                raise InputError("it is JSON, but the file's first line is not; remove that one.")
            else:
                case = reader.from_text(number, line.lstrip("\ufeff"), line)
        except JobError:
            raise
        except InputError as error:
            case = Case(number, number, error, line)
        yield case


def _starts_json_lines(line: str, name: str) -> bool:
    """A broken first object counts too: else every later one would be taken for a prompt."""
    if files.PDF.match(line) or "\0" in line:
        files.checked(line, name)
    if re.match(r'[\[{]$|\[\s*\{\s*"', line):
        raise InputError(
            f"{name} is one JSON document, and not one object on each line; "
            "`jq -c '.[]'` turns a list into that."
        )
    return bool(re.match(r"""\{\s*(?:\}$|["'“].*?["'”]\s*:)""", line))


def survey(stream: BinaryIO, name: str, encoding: str, reader: Reader) -> int | None:
    """Count a file's lines, and refuse a job that is wrong for it.

    Neither can be done for a pipe.
    """
    if not files.is_regular(stream):
        return None
    start, lines, chunk = stream.tell(), 0, b""
    for case in read_cases(stream, name, encoding, reader):
        if case.fields and not reader.unseen:
            break
    reader.check_kept()
    stream.seek(start)
    for chunk in files.chunks(stream):
        lines += chunk.count(b"\n")
    stream.seek(start)
    return lines + (not chunk.endswith(b"\n"))
