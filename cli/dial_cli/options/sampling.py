"""The sampler's options, made from its own declarations."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import partial
from typing import Annotated, Protocol

import typer

from dial import defaults
from dial.errors import InputError
from dial.request.request import Request
from dial.sampling import grid
from dial.sampling.grid import SettingLists
from dial.sampling.recommended import Recommended
from dial.sampling.sampler import Sampler
from dial.sampling.settings import (
    ALIASES,
    CUTS,
    FLAGS,
    REPETITION,
    SETTINGS,
    Setting,
    label,
    to_number,
)
from dial_cli.options.groups import MadeBy, keyword, with_parameters
from dial_cli.terminal import streams
from dial_cli.views.spelling import unescape

option = partial(typer.Option, rich_help_panel=CUTS, show_default=False)
Samples = Annotated[
    int,
    typer.Option(
        "--samples",
        min=1,
        max=defaults.MAX_SAMPLES,
        metavar="N",
        help="How many times to run each setting on each prompt.",
    ),
]


def _parameter(setting: Setting) -> inspect.Parameter:
    aliases = [alias for alias, name in ALIASES.items() if name == setting.name]
    option = typer.Option(
        *(f"--{name}" for name in (setting.label, *aliases)),
        help=setting.help,
        metavar="N" if setting.whole else "X",
        show_default=f"{setting.default:g}",
        rich_help_panel=setting.group,
    )
    return keyword(setting.name, Annotated[list[str] | None, option])


def _typed(**texts: list[str] | None) -> dict[str, list[str]]:
    return {name: given for name, given in texts.items() if given}


with_parameters(_typed, [_parameter(setting) for setting in SETTINGS.values()])


class Recommender(Protocol):
    """A loaded model, here or on a server."""

    name: str

    def recommended(self) -> Recommended: ...


@dataclass(frozen=True)
class Sampling:
    """The sampler's options as they were typed. They are laid over a preset's or the defaults."""

    numbers: Annotated[dict[str, list[str]], MadeBy(_typed)]
    bias: Annotated[
        list[str] | None,
        option(
            "--bias",
            metavar="TEXT=X",
            help="Add X to the logit of the token TEXT; -inf bans it. 'cat' covers ' cat' too. "
            "Repeatable.",
        ),
    ] = None
    temp_last: Annotated[
        bool | None,
        option(
            "--temp-last/--no-temp-last",
            help="Apply the temperature after the cuts, as llama.cpp does.",
        ),
    ] = None
    ignore_eos: Annotated[
        bool | None,
        option("--ignore-eos/--no-ignore-eos", help="Ban every token that ends the text."),
    ] = None
    penalty_scope: Annotated[
        str | None,
        option(
            "--penalty-scope",
            metavar="SCOPE",
            help="What the penalties count: window (the recent tokens, the prompt's too) or answer "
            "(the whole answer and no prompt, as OpenAI's do).",
            show_default="window",
            rich_help_panel=REPETITION,
        ),
    ] = None
    recommended: Annotated[
        bool,
        option(
            "--recommended",
            help="Start from the settings stored with the model. Implies --temp-last.",
        ),
    ] = False

    def single(self, base: Sampler, model: Recommender | None = None) -> Sampler:
        """Lay the options over a sampler. Of a repeated option, the last counts."""
        axes = {name: [SETTINGS[name].parse(texts[-1])] for name, texts in self.numbers.items()}
        biases = {token: [to_number(texts[-1], "bias")] for token, texts in self._biases().items()}
        return self._over(base, axes, biases, model)[0]

    def grid(
        self, base: Sampler, temps: Sequence[float] | None, model: Recommender | None = None
    ) -> list[Sampler]:
        """Lay every combination of the lists over a sampler. If there is no list, try `temps`."""
        axes = {name: _values(SETTINGS[name], texts) for name, texts in self.numbers.items()}
        biases = {}
        for token, texts in self._biases().items():
            amounts = grid.spread(",".join(texts), "bias", whole=True)
            biases[token] = [to_number(each, "bias") for each in amounts]
        if temps and all(len(values) == 1 for values in (*axes.values(), *biases.values())):
            axes = {"temp": list(temps)} | axes
        return self._over(base, axes, biases, model)

    def recommend(self, request: Request, model: Recommender) -> Request:
        """Under --recommended, put the model's own settings beneath the options."""
        return request.but(sampler=self.single(request.sampler, model))

    def _over(
        self, base: Sampler, axes: SettingLists, biases: SettingLists, model: Recommender | None
    ) -> list[Sampler]:
        if model and self.recommended:
            base = _with_recommended(base, model)
        typed = {name: getattr(self, name) for name in (*FLAGS, "penalty_scope")}
        given = {name: value for name, value in typed.items() if value is not None}
        return grid.grid(base.but(**given), axes, biases)

    def _biases(self) -> dict[str, list[str]]:
        amounts: dict[str, list[str]] = {}
        for token, _, amount in (text.rpartition("=") for text in self.bias or ()):
            if not token:
                raise InputError(f"--bias takes TEXT=NUMBER, as in ' cat=-5', not {amount!r}.")
            amounts.setdefault(unescape(token), []).append(amount)
        return amounts


def _with_recommended(base: Sampler, model: Recommender) -> Sampler:
    settings, unapplied = model.recommended()
    if not settings:
        streams.notice_once([f"{model.name} recommends no settings, so dial's own are used."])
    if unapplied:
        names = ", ".join(unapplied)
        streams.notice_once([f"--recommended does not apply these of its parameters: {names}."])
    return base.but(**settings, temp_last=True) if settings else base


SETTING_COMMANDS = [*map(label, (*SETTINGS, *ALIASES)), "bias", *map(label, FLAGS), "penalty-scope"]


def after_command(sampler: Sampler, name: str, value: str) -> Sampler:
    """Change a sampler as a command such as `/top-p 0.5` asks, in a chat or an exploration."""
    key = name.lower().replace("-", "_")
    if label(key) not in SETTING_COMMANDS:
        near = get_close_matches(label(key), SETTING_COMMANDS, n=1)
        raise InputError(
            f"there is no setting {name}." + (f" Did you mean {near[0]}?" if near else "")
        )
    if key in FLAGS:
        states = {"": not getattr(sampler, key), "on": True, "off": False}
        if value.strip().lower() not in states:
            raise InputError(f"{label(key)} takes on or off, not {value!r}.")
        return sampler.but(**{key: states[value.strip().lower()]})
    if not value:
        return sampler
    if key == "penalty_scope":
        return sampler.but(penalty_scope=value.strip())
    if key == "bias":
        return Sampling({}, bias=[value]).single(sampler)
    return Sampling({ALIASES.get(key, key): [value]}).single(sampler)


def _values(setting: Setting, texts: list[str]) -> list[float]:
    spelled = (grid.spread(text, setting.label, setting.whole) for text in texts)
    return [setting.parse(value) for values in spelled for value in values]
