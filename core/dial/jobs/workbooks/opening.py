"""Opens a workbook of any kind, and refuses a file that is none."""

import io
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO
from xml.etree.ElementTree import ParseError

from python_calamine import CalamineError
from xlrd.biffh import XLRDError
from xlrd.compdoc import CompDocError

from dial import defaults
from dial.errors import InputError
from dial.jobs.workbooks.excel import ExcelWorkbook
from dial.jobs.workbooks.excel_parts import XlsParts, XlsxParts
from dial.jobs.workbooks.ods import OdsWorkbook
from dial.jobs.workbooks.worksheet import Workbook

_LIBRARY_ERRORS = (CalamineError, CompDocError, ParseError, XLRDError, zipfile.BadZipFile)
_DAMAGE = (
    AssertionError,
    EOFError,
    LookupError,
    RuntimeError,
    ValueError,
    struct.error,
    zlib.error,
)


@contextmanager
def opened(stream: BinaryIO, name: str) -> Iterator[Workbook]:
    """Read a workbook into memory. Damage that is found inside the block is reported as such."""
    data = stream.read(defaults.MAX_WORKBOOK_BYTES + 1)
    _check_size(len(data), name)
    try:
        yield _workbook(data, name)
    except InputError:
        raise
    except (*_LIBRARY_ERRORS, *_DAMAGE) as error:
        raise InputError(
            f"{name} is not a workbook that can be read: {str(error).rstrip('.')}. "
            "Save it again as .xlsx or CSV, with no password."
        ) from error


def _workbook(data: bytes, name: str) -> Workbook:
    if not data.startswith(b"PK"):
        return ExcelWorkbook(data, XlsParts(data))
    archive = zipfile.ZipFile(io.BytesIO(data))
    _check_size(sum(member.file_size for member in archive.infolist()), name)
    if "content.xml" in archive.namelist():
        return OdsWorkbook(archive)
    return ExcelWorkbook(data, XlsxParts(archive))


def _check_size(size: int, name: str) -> None:
    if size > defaults.MAX_WORKBOOK_BYTES:
        limit = f"{defaults.MAX_WORKBOOK_BYTES // 2**20} MiB"
        raise InputError(f"{name} unpacks to more than the limit of {limit}; save it as CSV.")
