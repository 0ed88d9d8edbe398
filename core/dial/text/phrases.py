"""Finds phrases in a growing text: as whole words, in any letter case, however they are spaced."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Iterable
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from dial.errors import InputError

_LOOK_ALIKES = {
    **dict.fromkeys("\u2018\u2019\u201b\u02bc\u2032\u00b4\uff07", "'"),
    **dict.fromkeys("\u201c\u201d\u201e\u201f", '"'),
    **dict.fromkeys("\u2010\u2011", "-"),
    "\u2026": "...",
    # A soft hyphen, a zero-width space, word joiners and an emoji's style are never seen.
    **dict.fromkeys("\u00ad\u200b\u2060\ufeff\ufe0e\ufe0f", ""),
}
_JOINT = re.compile(r"(?<=\w)[ -](?=\w)")
_WILDCARD = re.compile(r"[^*]*\w\*")
_UNSPACED_SCRIPTS = (
    (0x0E00, 0x109F),  # Thai, Lao, Tibetan and Burmese
    (0x1780, 0x17FF),  # Khmer
    (0x2E80, 0x312F),  # Japanese kana, and the parts of Chinese characters
    (0x3190, 0x9FFF),  # Chinese characters
    (0x20000, 0x3FFFF),  # rarer ones
)


class Phrases(tuple[str, ...]):
    """Phrases as the user gave them. They are indexed when they are first searched for."""

    path: Path | None = None
    """The file that they all came from, so that a command can name that instead."""

    @cached_property
    def folded(self) -> list[str]:
        """The phrases in the form in which they are compared, sorted.

        Each is also listed with spaces for the hyphens between its words, and the other way round.
        """
        forms = set(map(_folded_phrase, self))
        for joint in " -":
            forms |= {_JOINT.sub(joint, form) for form in forms}
        return sorted(forms)

    def with_those_of(self, other: "Phrases") -> "Phrases":
        """These phrases, and then any further ones of the other list."""
        return other if set(self) <= set(other) else Phrases(dict.fromkeys(self + other))

    def first_beginning_with(self, text: str) -> str | None:
        """The first folded phrase that begins with this folded text: the text itself, if listed."""
        folded = self.folded
        place = bisect_left(folded, text)
        if place < len(folded) and folded[place].startswith(text):
            return folded[place]
        return None

    def occur_in(self, text: str) -> bool:
        return Scan().after(text, self, is_last=True).found is not None


def checked_phrases(value: object, name: str) -> Phrases:
    """Check one phrase or several."""
    if isinstance(value, Phrases):
        return value
    given: tuple[Any, ...] = (value,)
    if isinstance(value, Iterable) and not isinstance(value, str | dict):
        given = tuple(value)
    for each in given:
        if not isinstance(each, str) or not any(_folded(letter).strip() for letter in each):
            raise InputError(f"{name} takes phrases, as text that is not blank, and not {each!r}.")
        if "\n" in each.strip():
            raise InputError(f"{name} has a phrase of several lines. Give a list of phrases.")
        if _WILDCARD.fullmatch(each.strip()):
            raise InputError(f"{name} has no wildcards, as in {each!r}. List each form of a word.")
    return Phrases(sorted(given) if isinstance(value, set | frozenset) else given)


class Scan(NamedTuple):
    """How far a search through a text has got. Offsets count the text's own characters."""

    length: int = 0
    last: str = " "
    """The last character, folded."""
    partial: tuple[tuple[int, str], ...] = ()
    """Each ending of the text that may yet become a phrase: its offset, and its folded text."""
    found: tuple[int, int] | None = None
    """Where a whole phrase begins and ends. The search stops there."""

    @property
    def settled(self) -> int:
        """The offset before which no phrase can begin, however the text goes on."""
        return self.partial[0][0] if self.partial else self.length

    def after(self, text: str, phrases: Phrases, is_last: bool) -> "Scan":
        """Go on through more text. A phrase is found once what follows shows that it is whole."""
        last, partial = self.last, self.partial
        for offset, character in enumerate(text + "\0" if is_last else text, self.length):
            for letter in _folded(character):
                if letter == last == " ":
                    continue
                if _is_boundary(last, letter):
                    for start, so_far in partial:
                        if phrases.first_beginning_with(so_far) == so_far:
                            return Scan(found=(start, offset))
                    partial += ((offset, ""),)
                if partial:
                    longer = [(start, so_far + letter) for start, so_far in partial]
                    partial = tuple(e for e in longer if phrases.first_beginning_with(e[1]))
                last = letter
        return Scan(self.length + len(text), last, partial)


def _folded_phrase(phrase: str) -> str:
    return re.sub(" +", " ", "".join(map(_folded, phrase))).strip()


@lru_cache(maxsize=8192)
def _folded(character: str) -> str:
    """A character without its case or its typography. An accent stays, as a separate mark."""
    if character in _LOOK_ALIKES:
        return _LOOK_ALIKES[character]
    if character.isspace():
        return " "
    if character.isalnum():  # but the sign for a trade mark must not become letters
        return unicodedata.normalize("NFKD", character).casefold()
    return character


@lru_cache(maxsize=8192)
def _is_boundary(before: str, after: str) -> bool:
    """Whether a word can end between these characters. In Chinese, say, one always can."""
    if _is_mark(after) and before != " ":
        return False
    return not (_joins_words(before) and _joins_words(after))


def _joins_words(character: str) -> bool:
    """Whether this is part of a word, in a script that puts spaces between its words."""
    if any(first <= ord(character) <= last for first, last in _UNSPACED_SCRIPTS):
        return False
    return character.isalnum() or _is_mark(character)


def _is_mark(character: str) -> bool:
    return unicodedata.category(character).startswith("M")
