"""Reads text from files and streams, and writes files that appear whole or not at all."""

import io
import os
import re
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import webencodings

from dial.defaults import MAX_TEXT_BYTES
from dial.errors import InputError

TOO_LARGE = f"is larger than the limit of {MAX_TEXT_BYTES // 2**20} MiB"
PDF = re.compile(r"%PDF-\d\.\d")
_UNDECODED = re.compile("[\ud800-\udfff]")


class FileText(str):
    """Text that remembers the file that it came from, so that a report can name that instead."""

    path: Path

    def __new__(cls, text: str, path: Path) -> "FileText":
        self = super().__new__(cls, text)
        self.path = path
        return self

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        return str, (str(self),)  # a copy, as for a Ray worker, is plain text


def expanded(name: str) -> Path:
    """Expand a leading `~/`, for a path that has not passed through a shell."""
    return Path(name).expanduser() if name.startswith("~/") else Path(name)


def open_input(path: Path) -> BinaryIO:
    """Open a file that the user named. It is unbuffered, so a read returns what has arrived."""
    try:
        return path.open("rb", buffering=0)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}.") from error


def read_file(path: Path) -> str:
    with open_input(path) as stream:
        return read_text(stream, str(path))


def read_text(stream: BinaryIO, name: str, encoding: str = "utf-8") -> str:
    data = bytearray()
    for chunk in chunks(stream):
        data += chunk
        if len(data) > MAX_TEXT_BYTES:
            raise InputError(f"{name} {TOO_LARGE}.")
    return checked_text("".join(decode([bytes(data)], name, encoding)), name)


def read_lines(stream: BinaryIO, name: str, encoding: str = "utf-8") -> Iterator[str]:
    return lines_of(decode(chunks(stream), name, encoding))


def lines_of(texts: Iterable[str]) -> Iterator[str]:
    """Regroup pieces of text as lines, without their line endings.

    A line that passes `MAX_TEXT_BYTES` is yielded at that point, and the rest of it is skipped.
    """
    pending: list[str] = []
    size = 0
    for text in texts:
        for index, part in enumerate(text.split("\n")):
            if index > 0:  # a newline came before this part
                if size <= MAX_TEXT_BYTES:
                    yield "".join(pending)
                pending, size = [], 0
            if size <= MAX_TEXT_BYTES:
                pending.append(part)
                size += len(part)
                if size > MAX_TEXT_BYTES:
                    yield "".join(pending)
    if 0 < size <= MAX_TEXT_BYTES:
        yield "".join(pending)


def is_regular(stream: BinaryIO) -> bool:
    return stat.S_ISREG(os.fstat(stream.fileno()).st_mode)


def chunks(stream: BinaryIO) -> Iterator[bytes]:
    return iter(lambda: stream.read(2**16), b"")


def encoding_name(label: str) -> str:
    """The standard name of an encoding, such as utf-8 for UTF8. An unknown one is refused."""
    encoding = webencodings.lookup(label)
    if encoding is None:
        raise InputError(f"{label!r} is not an encoding; try utf-8 or cp1252.")
    return str(encoding.name)


def decode(data: Iterable[bytes], name: str, encoding: str) -> Iterator[str]:
    """Decode as a byte-order mark says, or else as `encoding`, with LF for every line ending.

    Bytes that do not decode are passed on for `checked_text` to find, so that one bad line need
    not spoil a whole file.
    """
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    try:
        texts, _ = webencodings.iter_decode(data, encoding_name(encoding), "surrogateescape")
        yield from map(newlines.decode, texts)
    except UnicodeError as error:
        raise InputError(f"{name} cannot be decoded: {error}.") from error
    yield newlines.decode("", final=True)


def checked_text(text: str, name: str) -> str:
    """Return `text`, or refuse it if it is a PDF, binary data or in another encoding."""
    if PDF.match(text):
        raise InputError(f"{name} is a PDF, not text; extract the text first, as pdftotext does.")
    if "\0" in text:
        raise InputError(
            f"{name} holds NUL bytes: it is a binary file, "
            "or UTF-16 with no byte-order mark (`encoding` utf-16le)."
        )
    advice = " Save it as UTF-8. For a prompt or cases, you can instead give `encoding` cp1252."
    return encodable(text, name, advice)


def encodable(text: str, name: str, advice: str = "") -> str:
    """Return `text`, or refuse it if it holds lone surrogates, as undecoded bytes become."""
    if bad := _UNDECODED.search(text):
        raise InputError(f"{name} is not valid UTF-8 at character {bad.start() + 1:,}.{advice}")
    return text


def check_writable(path: Path) -> None:
    """Refuse a path that cannot be written, so that the user hears before the work is done."""
    if path.is_dir():
        raise InputError(f"cannot write {path}: it is a folder.")
    if path.exists() and not path.is_file():
        raise InputError(f"cannot write {path}: it is not a regular file.")
    if not os.access(path.parent, os.W_OK) or not path.parent.is_dir():
        raise InputError(f"cannot write {path}: {path.parent} is not a writable folder.")


@contextmanager
def naming_errors(path: Path | str) -> Iterator[None]:
    """Add the file's name to an OSError in this block. A failed write's error has none."""
    try:
        yield
    except OSError as error:
        error.filename = str(path)
        raise


@contextmanager
def atomic_write(path: Path, mode: int = 0o666) -> Iterator[BinaryIO]:
    """Write a file that appears whole or not at all."""
    check_writable(path)
    path = path.resolve()
    if path.exists():
        mode &= stat.S_IMODE(path.stat().st_mode)  # a private file stays private
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        with (
            naming_errors(path),
            open(draft, "wb", opener=lambda name, flags: os.open(name, flags, mode)) as file,
        ):
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def locked(path: Path, lock: Path) -> Iterator[None]:
    """Hold the file `lock`, so that no other dial process writes `path` during this block."""
    from filelock import FileLock, Timeout  # slow to import, and seldom needed

    try:
        held = FileLock(lock).acquire(timeout=0)
    except Timeout as error:
        raise InputError(f"another dial is writing {path}.") from error
    with held:
        try:
            yield
        finally:
            with suppress(OSError):  # filelock notices if it has locked a file that is gone
                lock.unlink()
