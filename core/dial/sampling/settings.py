"""The sampler's settings. One declaration drives an option, a grid, a JSON field and a batch key.

Nothing here imports NumPy, so that `--help` and usage errors are quick.
"""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from numbers import Integral, Real
from typing import Any, Self

from dial import jsonio
from dial.errors import InputError

Bias = tuple[tuple[str | int, float], ...]
KNOBS, CUTS, REPETITION = "Sampling", "More sampling", "Repetition"
"""The headings under which `--help-all` lists the settings."""
PENALTY_SCOPES = ("window", "answer")
RANGES_HINT = " Lists and ranges are for compare, sweep and odds."
_HUGE = 1e6  # far past any use, and small enough that float32 logits stay finite
_MINUS_ONE = {"top_k": 0.0, "top_n_sigma": 0.0, "penalty_window": 2.0**31, "dry_window": 2.0**31}
"""What other tools mean by -1: off, or the whole text."""


@dataclass(frozen=True)
class Setting:
    """The declaration of one numeric setting: its default, its limits and its help."""

    name: str
    default: float
    low: float
    high: float
    group: str
    help: str
    keeps_all: float | None = None
    """For the setting of a cut: the value at which it cuts nothing."""

    @property
    def label(self) -> str:
        return label(self.name)

    @property
    def whole(self) -> bool:
        return isinstance(self.default, int)

    def parse(self, value: object) -> float:
        """Turn a number, or its spelling, into a valid value."""
        number = to_number(value, self.label)
        number = _MINUS_ONE.get(self.name, number) if number == -1 else number
        if not self.low <= number <= self.high:
            limits = f"from {self.low:g} to {self.high:g}"
            raise InputError(f"{self.label} must be {limits}, not {value}.{self._hint(number)}")
        if self.whole and not number.is_integer():
            raise InputError(f"{self.label} must be a whole number, not {value}.")
        return int(number) if self.whole else number + 0.0  # adding zero turns -0.0 into 0.0

    def _hint(self, number: float) -> str:
        if self.high == 1 and 1 < number <= 100:
            return f" Did you mean {number / 100:g}?"
        return " Did you mean 0?" if number < self.low == 0 else ""


def to_number(value: object, name: str) -> float:
    if isinstance(value, str | Real) and not isinstance(value, bool):
        with suppress(ValueError, OverflowError):
            if not math.isnan(number := float(value)):
                return number
    hint = ""
    if isinstance(value, str) and value.replace(",", "", 1).isdigit():
        hint = f" Did you mean {value.replace(',', '.')}?"
    elif isinstance(value, str) and ("," in value or ":" in value):
        hint = RANGES_HINT
    raise InputError(f"{name} must be a number, not {value!r}.{hint}")


def label(name: str) -> str:
    """A name as people see it: `top-p` for `top_p`."""
    return name.replace("_", "-")


def _number(default: float, low: float, high: float, group: str, help: str, **more: float) -> Any:
    declared = {"low": low, "high": high, "group": group, "help": help, **more}
    return field(default=default, metadata=declared)


@dataclass(frozen=True)
class Settings:
    """A value for each setting, frozen and validated."""

    temp: float = _number(
        0.7, 0, math.inf, KNOBS, "Temperature. 0 always takes the likeliest token."
    )
    top_p: float = _number(
        0.9,
        0,
        1,
        KNOBS,
        "Keep the likeliest tokens whose probabilities add up to X; 1 is off.",
        keeps_all=1,
    )
    top_k: int = _number(
        0, 0, math.inf, KNOBS, "Keep the N likeliest tokens; 0 is off.", keeps_all=0
    )
    min_p: float = _number(
        0.0, 0, 1, CUTS, "Drop tokens less than X times as likely as the top one.", keeps_all=0
    )
    typical: float = _number(
        1.0,
        0,
        1,
        CUTS,
        "Locally typical sampling: keep this much probability; 1 is off.",
        keeps_all=1,
    )
    top_n_sigma: float = _number(
        0.0, 0, _HUGE, CUTS, "Keep logits within X standard deviations of the top one.", keeps_all=0
    )
    xtc: float = _number(
        0.0, 0, 1, CUTS, "XTC: the chance, at each step, of dropping the top tokens.", keeps_all=0
    )
    xtc_threshold: float = _number(0.1, 0, 1, CUTS, "XTC counts tokens this likely as top ones.")
    repeat_penalty: float = _number(
        1.0, 1 / _HUGE, _HUGE, REPETITION, "Divide the logits of recent tokens by this."
    )
    frequency_penalty: float = _number(
        0.0, -_HUGE, _HUGE, REPETITION, "Subtract X from a token's logit for each recent use."
    )
    presence_penalty: float = _number(
        0.0, -_HUGE, _HUGE, REPETITION, "Subtract X once from the logit of each recent token."
    )
    penalty_window: int = _number(64, 0, math.inf, REPETITION, "How many tokens count as recent.")
    dry: float = _number(
        0.0, 0, _HUGE, REPETITION, "DRY: penalise a token that would continue a repeated phrase."
    )
    dry_base: float = _number(
        1.75, 1, _HUGE, REPETITION, "How fast DRY's penalty grows with the phrase."
    )
    dry_length: int = _number(2, 1, _HUGE, REPETITION, "The shortest repeat that DRY penalises.")
    dry_window: int = _number(64, 0, math.inf, REPETITION, "How many tokens DRY looks back over.")
    bias: Bias | Mapping[Any, float] = ()
    """What to add to some logits. A key is a token's id, or its text if a model is at hand."""
    temp_last: bool = False
    dynatemp: float = _number(
        0.0,
        0,
        _HUGE,
        CUTS,
        "Move the temperature by up to X: higher where the model is unsure, else lower.",
    )
    dynatemp_exp: float = _number(1.0, 0, _HUGE, CUTS, "The exponent on the entropy, for dynatemp.")
    ignore_eos: bool = False
    penalty_scope: str = "window"
    """What the penalties count: the last `penalty_window` tokens, or the whole answer."""

    def __post_init__(self) -> None:
        for name, setting in SETTINGS.items():
            object.__setattr__(self, name, setting.parse(getattr(self, name)))
        object.__setattr__(self, "bias", _parse_bias(self.bias))
        for name in FLAGS:
            if not isinstance(getattr(self, name), bool):
                raise InputError(
                    f"{label(name)} must be true or false, not {getattr(self, name)!r}."
                )
        if self.penalty_scope not in PENALTY_SCOPES:
            raise InputError(f"penalty-scope must be window or answer, not {self.penalty_scope!r}.")

    @property
    def is_greedy(self) -> bool:
        """Whether it always takes the likeliest token, so that the seed makes no difference."""
        return not self.temp and not self.dynatemp and not (self.xtc and self.temp_last)

    @property
    def coins(self) -> list[tuple[bool, float]]:
        """Whether XTC applies at a step, as each possible answer with its chance."""
        return [(coin, p) for coin, p in ((False, 1 - self.xtc), (True, self.xtc)) if p]

    def but(self, **changes: Any) -> Self:
        return replace(self, **changes)

    def stated(self) -> dict[str, Any]:
        """The four usual settings, and any other that is not at its default."""
        values = {}
        for each in fields(self):
            value = getattr(self, each.name)
            if each.name in ("temp", "top_p", "top_k", "min_p") or value != each.default:
                values[each.name] = dict(value) if each.name == "bias" else value
        return values

    def in_force(self) -> dict[str, Any]:
        """The temperature, and each other setting that does something."""
        stated = self.stated()
        return {name: stated[name] for name in stated if stated[name] != CUTS_OFF.get(name)}

    def to_json(self) -> jsonio.Json:
        values = self.stated()
        if not all(isinstance(token, str) for token in dict(self.bias)):
            values["bias"] = self.bias  # as pairs, since a JSON key would turn an id into text
        return dict(jsonio.finite(values))


SETTINGS = {
    each.name: Setting(each.name, each.default, **each.metadata)
    for each in fields(Settings)
    if isinstance(each.default, int | float) and each.metadata
}
CUTS_OFF = {name: each.keeps_all for name, each in SETTINGS.items() if each.keeps_all is not None}
"""The setting of each cut, with the value that turns it off."""
NAMES = tuple(each.name for each in fields(Settings))
FLAGS = tuple(each.name for each in fields(Settings) if isinstance(each.default, bool))
ALIASES = {"temperature": "temp"}
SPELLINGS = ALIASES | {
    "repetition_penalty": "repeat_penalty",
    "penalty_repeat": "repeat_penalty",
    "repeat_last_n": "penalty_window",
    "penalty_last_n": "penalty_window",
    "typical_p": "typical",
    "typ_p": "typical",
    "top_nsigma": "top_n_sigma",
    "xtc_probability": "xtc",
    "dry_multiplier": "dry",
    "dry_allowed_length": "dry_length",
    "dry_penalty_last_n": "dry_window",
    "dynatemp_range": "dynatemp",
    "dynatemp_exponent": "dynatemp_exp",
}
"""Other tools' names for the settings. They work everywhere, and only `ALIASES` are listed."""


def _parse_bias(bias: Any) -> Bias:
    try:
        amounts = dict(bias)
    except (TypeError, ValueError) as error:
        raise InputError(f"bias must map tokens to numbers, not {bias!r}.") from error
    pairs = tuple((token, to_number(amount, "bias")) for token, amount in amounts.items())
    for token, amount in pairs:
        if not isinstance(token, str) and not (isinstance(token, Integral) and int(token) >= 0):
            raise InputError(f"a bias needs a token's text or id, not {token!r}.")
        if abs(amount) > _HUGE and amount != -math.inf:
            raise InputError(f"the bias of {token!r} must be -inf or within ±{_HUGE:g}.")
    return tuple((token if isinstance(token, str) else int(token), x) for token, x in pairs)
