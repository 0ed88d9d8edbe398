"""A template: a prompt with blanks, filled from each case's fields."""

import re
import unicodedata
from collections.abc import Iterable
from difflib import get_close_matches

from dial import jsonio
from dial.errors import InputError, JobError
from dial.jsonio import Json

_BRACES = re.compile(r"\{\{([^{}]+)\}\}|\{([^{}\s](?:[^{}]*[^{}\s])?)\}")
"""Whatever could be a blank. It is one if a field has that name."""
_WORDS = re.compile(r"[^\W\d][\w-]*(?: [\w-]+)*")
_JSON_KEY = re.compile(r"""["'“].*["'”]\s*:""")
_NEVER_A_NAME = re.compile(r"""^["'“\[]|^[\W_]*$|^\d*(,|\.\.)\d*$|\$\d|[;\\\n]""")
"""JSON, a range such as {2,3}, and code."""
_SELDOM_IN_A_NAME = re.compile(r'[":,=|$*<>^]')
_ASIDE = re.compile(r"\([^()]*\)|\[[^\[\]]*\]")
_BEFORE_AN_ARGUMENT = re.compile(r"[A-Za-z0-9_^$.)\]\\]")
"""What the braces of a regular expression, LaTeX or a shell follow, as in a{3} or x^{n+1}."""


def normal_name(name: str) -> str:
    """A field's name without what does not tell fields apart: letter case, and how it is spaced."""
    return unicodedata.normalize("NFC", " ".join(name.split())).casefold()


def blanks(text: str) -> list[str]:
    """The names that a text appears to ask for, each written as {name} or {{name}}.

    This goes by their look, so JSON and other literal braces are left out. A doubtful name, such
    as {yes, no} or {Q1: Why?}, counts only if the text has no other. `fill` takes any field's name.
    """
    names = [_name_in(braces) for braces in _BRACES.finditer(text) if _may_be_a_blank(braces)]
    likely = [name for name in names if not _SELDOM_IN_A_NAME.search(_ASIDE.sub("", name))]
    return likely or names


def is_words(name: str) -> bool:
    """Whether a name is only words, and so means nothing between a regular expression's braces."""
    return _WORDS.fullmatch(name) is not None


def _name_in(braces: re.Match[str]) -> str:
    return (braces[1] or braces[2]).strip()


def _may_be_a_blank(braces: re.Match[str]) -> bool:
    name = _name_in(braces)
    if is_words(name):
        return True
    if braces[0].startswith("{{"):
        return bool(name) and not _JSON_KEY.match(name)
    if _NEVER_A_NAME.search(name):
        return False
    before = braces.string[braces.start() - 1 : braces.start()]
    if before == "}":
        return not name.isdigit()  # as in \frac{1}{2}
    return not _BEFORE_AN_ARGUMENT.match(before)


def nearest(name: str, fields: Iterable[str]) -> str | None:
    """The field that this name may be a misspelling of."""
    spellings = {normal_name(field): field for field in fields}
    near = get_close_matches(normal_name(name), spellings, n=1, cutoff=0.75)
    return spellings[near[0]] if near else None


def fields_hint(fields: Iterable[str]) -> str:
    return f"The fields are: {', '.join(list(fields)[:40])}."


def value_of(name: str, fields: Json) -> object:
    """A field's value, or None. The exact name is tried first, and then its normal form."""
    if name in fields:
        return fields[name]
    wanted = normal_name(name)
    return next((value for key, value in fields.items() if normal_name(key) == wanted), None)


def fill(template: str, fields: Json) -> str:
    """Put each field's value in its blank. Braces that name no field are left alone."""

    def filled(braces: re.Match[str]) -> str:
        value = value_of(_name_in(braces), fields)
        if value is None:
            return braces[0]
        return value if isinstance(value, str) else jsonio.dumps(value)

    return _BRACES.sub(filled, template)


class TemplateCheck:
    """Checks that cases can fill a template. Once one has had a field, later ones must have it."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._blanks = dict.fromkeys(blanks(text))
        if not self._blanks:
            advice = " Write an unusual name as {{name}}." if "{" in text else ""
            raise InputError(
                f"the template has no {{field}} to fill. It is text, not a file: {text!r}.{advice}"
            )
        self._in_braces = set(map(_name_in, _BRACES.finditer(text)))
        self._required: set[str] = set()
        self.names = set(map(normal_name, self._blanks))

    def check(self, fields: Json) -> None:
        present = set(map(normal_name, fields))
        if not self._required:
            self._refuse_misspellings(fields, present)
        self._required |= {name for name in self._in_braces if normal_name(name) in present}
        values = {name: value_of(name, fields) for name in self._required}
        if missing := [name for name, value in values.items() if value is None]:
            raise InputError(f"it has no {min(missing)!r} for the template.")
        if not values:
            names = ", ".join(self._blanks)
            hint = fields_hint(fields)
            raise InputError(f"it has no field that the template names ({names}). {hint}")
        if not any(str(value).strip() for value in values.values()):
            raise InputError(f"its {min(values)!r} is empty, so there is nothing to go on.")

    @property
    def notes(self) -> list[str]:
        """Notices about what reaches the model as it is written, perhaps by mistake."""
        notes = [
            f"no case has a field for the template's {{{name}}}, so the braces go to the model."
            for name in self._blanks
            if name not in self._required
        ]
        if r"\n" in self._text:
            notes.append(
                r"\n in a template is a backslash and an n; type a real line break instead."
            )
        return notes

    def _refuse_misspellings(self, fields: Json, present: set[str]) -> None:
        for name in self._blanks:
            if normal_name(name) in present:
                continue
            if meant := nearest(name, fields):
                raise JobError(
                    f"the template's {{{name}}} is no field. Did you mean {{{meant}}}? "
                    f"{fields_hint(fields)}"
                )
