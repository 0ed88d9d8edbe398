"""Reads the last number of a text, in any of the ways that people and models write one.

A wrong answer that passes is worse than a right one that fails. So where the last number is only
part of something larger, as in `3:30` or `\\sqrt{2}`, or is hedged, as in `not 5` or `4 or 5`, the
text has no number at all.
"""

import re
import unicodedata
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

from dial.request import number_words


class Number(NamedTuple):
    value: Fraction
    is_percent: bool = False
    """Whether it was written with a percent sign. The value of 20% is 1/5."""
    currency: str | None = None

    @property
    def as_written(self) -> str:
        return f"{self}%" if self.is_percent else str(self)

    def __str__(self) -> str:
        """One spelling for equal numbers: 4 for 4.0, and 0.5 for 1/2. 20% reads as 20."""
        value = self.value * 100 if self.is_percent else self.value
        places = value.denominator.bit_length()
        scaled = value * 10**places
        if scaled.denominator > 1:  # no decimal is exact
            return str(value)
        return f"{Decimal(f'{scaled}e-{places}'):f}".rstrip("0").rstrip(".")


_OPAQUE = "\ue000"  # stands for mathematics that is no plain number
_GROUP = r"\{(?:[^{}]|\{[^{}]*\})*\}"
_SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-")
_REWRITES = [
    (r"(?<!\d)\*\*|\*\*(?!\d)", ""),  # emphasis, which may stand between a sign and its digits
    (r"\bUSD ?", "$"),
    (r"\bEUR ?", "€"),
    (r"\bGBP ?", "£"),
    (r"\\(?:text|textbf|mathrm|mathbf|mbox)\{([^{}]*)\}", r"\1"),
    (r"\\([$%])", r"\1"),
    (r"\{,\}|,\\!", ","),
    (r"\\[,;: ]|[\u00a0\u2007\u2009\u202f]", " "),
    (r"\\times|\\cdot", "×"),
    (r"[−–—‐‑‒﹣－]", "-"),
    (r"\\[dt]?frac\s*(?:\{\s*(-?\d+)\s*\}|(\d))\s*(?:\{\s*(\d+)\s*\}|(\d))", r" \1\2/\3\4"),
    (r"(?<=-) (?=\d+/)", ""),  # the space that the rule above put after a sign
    (rf"\\[dt]?frac\s*{_GROUP}\s*{_GROUP}|(?:\\sqrt|√)\s*(?:{_GROUP}|\(?[\d.]+\)?)", _OPAQUE),
    (r"(?<![\d.])\d[\d.]* ?(?:\\pi\b|π|dozen\b|and a (?:half|quarter)\b)", _OPAQUE),
    (r"(?<=[$€£¥₹])([\d.,]+)(?: ?M|m)\b", r"\1 million"),
    (r"(?<=[$€£¥₹])([\d.,]+) ?B\b|(?<=\d) ?bn\b", r"\1 billion"),
    (r"\^\s*(?:\{\s*(-?\d+)\s*\}|\((-?\d+)\))", r"^\1\2"),
    (r"(?<=[^\W\d])\^-?\d+|(?<=\d) ?(?:[kcm]?m|ft|in)[23]\b", ""),  # the power of a unit
]
_DIGITS = r"""
    (?: \d{1,3}(?:\.\d{3})+,\d+ | \d{1,3}(?:\.\d{3}){2,}(?!\d)   # 1.234,5 and 1.234.567
      | (?: [1-9]\d{0,2}(?:,\d\d)*(?:,\d{3})+(?!\d)              # 1,234 and 1,23,456
          | [1-9]\d{0,2}(?:[ '’]\d{3})+(?![\d/])                 # 10 000
          | \d+
        ) (?:[.,]\d+)?
      | (?<!\w)\.\d+
    )"""
_SCALES = {"k": 10**3, **number_words.SCALES}
_NUMBER = re.compile(
    rf"""
    (?P<opaque> {_OPAQUE} | \d+(?::\d+)+ | \d+(?:/\d+){{2,}} | \d{{4}}-\d\d-\d\d | (?<=[^\W\d]/)\d+
        | (?<![\d.])\d+\.\d{{1,2}}(?:\.\d+)+ )
    | (?P<minus> (?<![\w)%-])- | (?<![\d)]\ )\b(?:minus|negative)\ )?
      (?P<currency>[$€£¥₹])? (?P<inner_minus> (?<=[$€£¥₹])- )?
      (?: (?:(?P<whole>\d+)\ +)?(?P<top>\d+)/(?P<bottom>\d+)(?![.,]?\d)
        | (?P<digits>{_DIGITS})
          (?: \ ?/\ ?(?P<divisor>{_DIGITS})
            | (?:e|\ ?[×x*·]\ ?10\^)(?P<exponent>[-+]?\d+)
            | \^(?P<power>-?\d+(?:\.\d+)?)
          )?
      )
      (?: (?P<percent>\ ?(?:%|per\ ?cent\b))
        | (?P<scale>(?:k|\ (?:{"|".join(number_words.SCALES)}))\b)
      )?""",
    re.VERBOSE | re.IGNORECASE,
)
_HEDGE = re.compile(
    r"""(?: \bnot | n['’]t(?:\ be)? | \b(?:more|less|fewer|greater)\ than | \bat\ (?:least|most)
          | [≠≤≥±] | [!<>]= | \\(?:neq?|[lg]eq?|pm) | (?<=\w)\ ?[<>]
          | \d\W{0,3}\ or | \bbetween\W+\d[\d.,]*\W*\ and
        ) [ $]*\Z""",
    re.VERBOSE | re.IGNORECASE,
)
_ONLY_JOINS = re.compile(r"(?:\W|\b(?:or|and|to|x|times|plus|minus|div)\b)*", re.IGNORECASE)
_LONGEST = 200  # characters of a number, and its largest exponent
_CONTEXT = 40  # characters before a number in which a hedge is looked for


def last_number(text: str, is_marked: bool = False) -> Number | None:
    """The last number in a text. One in words counts only if the text has no digits."""
    matches = list(_NUMBER.finditer(_plain(text)))
    if not matches:
        value = number_words.last_in(text, lone_one=is_marked)
        return None if value is None else Number(Fraction(value))
    if len(matches) > 1 and _is_range(*matches[-2:]):
        return None
    return _unhedged(matches[-1])


def stated_number(clause: str) -> Number | None:
    """The number that a clause gives as an answer: its first, as in "9 eggs in 2 days".

    After an equals sign, it is the first there. An open sum or a list gives none.
    """
    plain = re.split(r"(?<![!<>])=", _plain(clause))[-1]
    first, second, *_ = [*_NUMBER.finditer(plain), None, None]
    if not first or (second and _ONLY_JOINS.fullmatch(plain[first.end() : second.start()])):
        return None
    return _unhedged(first)


def _unhedged(match: re.Match[str]) -> Number | None:
    before = match.string[max(0, match.start() - _CONTEXT) : match.start()]
    return None if _HEDGE.search(before) else _value(match)


def _is_range(first: re.Match[str], second: re.Match[str]) -> bool:
    """Whether two numbers are a range, as 12-18 is. 7-4 is not."""
    low, high = _value(first), _value(second)
    is_joined = first.string[first.end() : second.start()] == "-"
    return bool(is_joined and low and high and low.value < high.value)


def only_number(text: str) -> Number | None:
    """The number that a text is, if it is nothing else. `007` is a name, and so no number."""
    plain = _plain(text).strip()
    match = _NUMBER.fullmatch(plain)
    return _value(match) if match and not re.match(r"0\d", plain) else None


def _plain(text: str) -> str:
    """Rewrite LaTeX and Unicode spellings as ASCII ones."""
    if not text.isascii():
        text = re.sub("[⁰¹²³⁴⁵⁶⁷⁸⁹⁻]+", lambda m: "^" + m[0].translate(_SUPERSCRIPTS), text)
        text = re.sub("[¼-¾⅐-⅞]", lambda m: " " + unicodedata.normalize("NFKC", m[0]), text)
        text = re.sub(r"[^\D0-9]", lambda m: str(unicodedata.digit(m[0])), text)
        text = text.replace("⁄", "/").replace("％", "%").replace("．", ".")
    for pattern, replacement in _REWRITES:
        text = re.sub(pattern, replacement, text)
    return text


def _value(match: re.Match[str]) -> Number | None:
    if match["opaque"] or len(match[0]) > _LONGEST:
        return None
    try:
        value = _magnitude(match)
    except (ZeroDivisionError, ValueError):
        return None
    if match["scale"]:
        value *= _SCALES[match["scale"].strip().lower()]
    if match["minus"] or match["inner_minus"]:
        value = -value
    if match["percent"]:
        return Number(value / 100, is_percent=True)
    return Number(value, currency=match["currency"])


def _magnitude(match: re.Match[str]) -> Fraction:
    if match["top"]:
        return int(match["whole"] or 0) + Fraction(int(match["top"]), int(match["bottom"]))
    value = _decimal(match["digits"])
    if match["divisor"]:
        return value / _decimal(match["divisor"])
    power = int(match["exponent"] or match["power"] or 1)
    if abs(power) > _LONGEST or (match["power"] and len(match["digits"]) * abs(power) > _LONGEST):
        raise ValueError("it is too large to be an answer")
    return value * Fraction(10) ** power if match["exponent"] else value**power


def _decimal(digits: str) -> Fraction:
    """Read digits with their separators. A comma before exactly three digits groups thousands."""
    if re.fullmatch(r"\d{1,3}(\.\d{3})+,\d+|\d{1,3}(\.\d{3}){2,}", digits):
        digits = digits.replace(".", "")
    elif grouped := re.match(r"[1-9]\d{0,2}(,\d\d)*(,\d{3})+(?!\d)", digits):
        digits = grouped[0].replace(",", "") + digits[grouped.end() :]
    return Fraction(re.sub("[ '’]", "", digits).replace(",", "."))
