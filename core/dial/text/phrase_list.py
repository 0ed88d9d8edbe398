"""Reads a file of phrases, as people type one or paste it from a list or a spreadsheet."""

import re

from dial.errors import InputError

_COMMENT = re.compile(r"(^|\s)#(\s.*)?$")
_BULLET = re.compile(r"^([-*+\u2022\u2013\u25e6]|[0-9]{1,4}[.)])\s+")
_QUOTED = re.compile('"([^"]+)"|\u201c([^\u201d]+)\u201d|\'(.+)\'|\u2018(.+)\u2019')
_SECOND_COLUMN = re.compile(r"\t|[,;][^\s0-9]")


def phrases_in(text: str, name: str) -> list[str]:
    """The phrase on each line, without a bullet, a comment, or quotes around it."""
    lines = (_COMMENT.sub("", line).strip() for line in text.splitlines())
    lines_with_text = {number: line for number, line in enumerate(lines, 1) if line}
    if not lines_with_text:
        raise InputError(f"the list of phrases in {name} is empty.")
    # A spreadsheet with an empty second column ends every line so, and so does a list in code.
    *others, last = lines_with_text.values()
    has_separators = all(line.endswith((",", ";")) for line in others or [last])
    phrases = []
    for number, line in lines_with_text.items():
        phrase = _BULLET.sub("", line)
        if has_separators:
            phrase = phrase.rstrip(",;") or phrase
        if quoted := _QUOTED.fullmatch(phrase):
            phrase = next(filter(None, quoted.groups()))
        elif _SECOND_COLUMN.search(phrase) or (not others and ", " in phrase):
            raise InputError(
                f"line {number} of {name} seems to hold several phrases or columns. Give each "
                "phrase a line of its own, or put the line in quotes if it is one phrase."
            )
        phrases.append(phrase)
    return phrases
