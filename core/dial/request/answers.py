"""The one reader of answers, for gold answers, samples and votes alike."""

import re
import unicodedata
from contextlib import suppress
from typing import Any

from dial import jsonio
from dial.errors import InputError
from dial.request.numbers import Number, last_number, stated_number

_MARKS = re.compile(
    r"""\\boxed\s*\{(?P<boxed>(?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*)\}
    | ^[ \t]*\#{4}[ \t]*(?P<hashes>[^\w\n\#]*\d[^\n]{0,40}?(?<![a-z])$ | [^\n\#]+(?=\s*\Z))
    | ^[ \t>*\#-]*(?:final[ ])?answer[ *]*[:：][ \t]*(?:\*\*(?=\s))?\s*
      (?P<line>(?!.*\\boxed)\S[^\n]*)
    """,
    re.VERBOSE | re.IGNORECASE | re.MULTILINE,
)
_CLOSING_SENTENCE = re.compile(
    r"(?:^|[.!?]\s)(?:(?:so|thus|therefore),? )?the (?:final |correct )?answer is:? ([^\n]+)\Z",
    re.IGNORECASE | re.MULTILINE,
)
_STATED_NUMBER = re.compile(
    r"\bthe (?:final |correct )?answer is:?[ *]*(?P<line>[^\w\n]{0,4}\d[^\n]*)", re.IGNORECASE
)
_END_OF_CLAUSE = re.compile(
    r"[,;.]\s+[^\W\d]|(?<=\s)\((?![^()]*\)\s*[-+*/x×=])|\b(?:because|since)\b", re.IGNORECASE
)
_OPTION = re.compile(r"\(?([a-z])\) (?!.*\b[a-z]\))")
_QUOTES = str.maketrans("‘’ʼ“”„«»「」『』", "'''" + '"' * 9)
_FINAL_MARKS = ".!?。！？．… "
_WRAPPED = re.compile(
    r"""\*\*([^*]+)\*\* | \*([^*]+)\* | `([^`]+)` | "([^"]+)" | '(.+)' | \$([^$]+)\$
    | \\text(?:bf)?\{([^{}]+)\} | \((\w+)\) | \[(\w+)\] | (\w)\)""",
    re.VERBOSE,
)
_FENCED = re.compile(r"```(?:json)?\s*(.*?)```", re.DOTALL | re.IGNORECASE)


def marked(text: str) -> str | None:
    r"""The last answer that is marked as one: `\boxed{42}`, or a line `#### 42` or `Answer: 42`."""
    matches = list(_MARKS.finditer(text))
    return str(matches[-1][matches[-1].lastgroup or 0]).strip() if matches else None


def number_of(text: str) -> Number | None:
    """The number that a text gives as its answer: the last that it marks or states, or its last."""
    claims = [*_MARKS.finditer(text), *_STATED_NUMBER.finditer(text)]
    if not claims:
        return last_number(text)
    *earlier, last = sorted(claims, key=re.Match.start)
    if earlier and re.fullmatch(r"\W*or\W*", text[earlier[-1].end() : last.start()]):
        return None
    answer = last[last.lastgroup or 0]
    for clause in (_END_OF_CLAUSE.split(answer, maxsplit=1)[0], answer):
        if any(map(str.isnumeric, clause)):
            return stated_number(clause)
    is_short = len(answer.split()) <= 2
    number = last_number(answer, is_marked=is_short)
    if number is None and not is_short:  # as after "Answer: Let us work it out."
        return last_number(text[last.start() :])
    return number


def text_of(text: str) -> str:
    """The words that a text gives as its answer, in normal form: the marked ones, or else all."""
    answer = marked(text)
    if answer is None and (closing := _CLOSING_SENTENCE.search(text.strip())):
        answer = closing[1]
    return normal_text(text if answer is None else answer)


def option_of(text: str) -> str | None:
    """The letter of an answer such as "(B) apple", if it names no other option."""
    option = _OPTION.match(text_of(text))
    return option and option[1]


def normal_text(text: str) -> str:
    """The text without letter case, extra space, a final full stop, or quotes or emphasis round it.

    Accents and symbols stay, so `C++` is not `C`.
    """
    text = " ".join(unicodedata.normalize("NFC", text).casefold().translate(_QUOTES).split())
    for _ in range(8):
        text = text.rstrip(_FINAL_MARKS) or text
        wrapped = _WRAPPED.fullmatch(text)
        if not wrapped:
            break
        text = wrapped[wrapped.lastindex or 0].strip()
    return text


def json_of(text: str) -> Any:
    """The JSON object or array that a text is, or holds between fences or amid words. Else None."""
    candidates = [
        text,
        *reversed(_FENCED.findall(text)),
        text[text.find("{") : text.rfind("}") + 1],
    ]
    for candidate in candidates:
        if candidate.lstrip().startswith(("{", "[")):
            with suppress(InputError):
                return jsonio.loads(candidate, "it")
    return None
