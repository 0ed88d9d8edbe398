"""Reads a whole number that is written in English words."""

import re

_SMALL = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen
    fifteen sixteen seventeen eighteen nineteen"""
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_VALUES = {word: value for value, word in enumerate(_SMALL.split())}
_VALUES |= {word: 10 * value for value, word in enumerate(_TENS.split(), 2)}
SCALES = {"hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}

_UNITS = "|".join(_SMALL.split()[1:10])
_UNDER_100 = (
    rf"(?:(?:{'|'.join(_TENS.split())})(?:[ -](?:{_UNITS})\b)?|{'|'.join(_SMALL.split())})\b"
)
_SCALE = rf" (?:{'|'.join(SCALES)})\b"
_WORDS = re.compile(
    rf"\b(?P<minus>(?:minus|negative) )?"
    rf"(?P<words>(?:{_UNDER_100}|a(?={_SCALE}))(?:(?:{_SCALE})+(?:,?(?: and)? {_UNDER_100})?)*)"
    r"(?P<part>[ -](?:and a (?:half|quarter)|point \w+|dozen|half|halves"
    r"|(?:third|quarter|fourth|fifth|sixth|seventh|eighth|ninth|tenth)s?)\b)?"
)


def last_in(text: str, lone_one: bool) -> int | None:
    """The last such number. None if there is none, or it is part of one like "two thirds".

    "One" is often no number, as in "no one knows". It counts only if it is the whole text, or
    with `lone_one`.
    """
    text = " ".join(text.lower().split())
    lone_one = lone_one or re.fullmatch(r"\W*one\W*", text) is not None
    matches = [each for each in _WORDS.finditer(text) if lone_one or each[0] != "one"]
    if not matches or matches[-1]["part"]:
        return None
    total = group = 0
    for word in re.findall("[a-z]+", matches[-1]["words"]):
        if word == "hundred":
            group = (group or 1) * 100
        elif word in SCALES:
            total += (group or 1) * SCALES[word]
            group = 0
        else:
            group += _VALUES.get(word, 0)
    return -(total + group) if matches[-1]["minus"] else total + group
