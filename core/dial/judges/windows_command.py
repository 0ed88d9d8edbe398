"""Tells whether cmd.exe can find a command. Its exit code does not: that is 1, as for a failure."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

_BUILT_IN = """assoc break call cd chdir cls color copy date del dir echo endlocal erase exit for
    ftype goto if md mkdir mklink move path pause popd prompt pushd rd rem ren rename rmdir set
    setlocal shift start time title type ver verify vol"""
_FIRST_WORD = re.compile(r'[\s@(]*(?:"([^"]+)"|([^\s&|<>,;=()]+))')


def is_missing(command: str, environment: Mapping[str, str]) -> bool:
    """Whether the command's first word is surely no program, no file and no word of cmd.exe's."""
    found = _FIRST_WORD.match(command)
    word = (found[1] or found[2]) if found else ""
    if not word or re.search(r"[%^!]|:$", word):  # cmd.exe would rewrite it, or it is a drive
        return False
    if re.split(r"[./\\:]", word)[0].lower() in _BUILT_IN.split():
        return False
    folders = [".", *environment.get("PATH", "").split(os.pathsep)]
    endings = ["", *environment.get("PATHEXT", ".COM;.EXE;.BAT;.CMD").split(";")]
    names = {word, word.partition("/")[0]}  # a switch needs no space, as in findstr/i
    return not any(
        os.path.isfile(Path(folder.strip('"'), name + ending))  # noqa: PTH113 (it never raises)
        for folder in folders
        for name in names
        for ending in endings
    )
