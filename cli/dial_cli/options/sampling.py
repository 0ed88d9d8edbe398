"""The sampler's options, made from its own declarations."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import TYPE_CHECKING, Annotated

import typer

from dial import defaults
from dial.errors import InputError
from dial.request.request import Request
from dial.sampling import grid
from dial.sampling.grid import Axes
from dial.sampling.sampler import Sampler
from dial.sampling.settings import ALIASES, CUTS, FLAGS, KNOBS, SETTINGS, Setting, label, to_number
from dial_cli.options.groups import MadeBy, with_parameters
from dial_cli.options.presets import Chosen
from dial_cli.options.request import unescape
from dial_cli.terminal import streams

if TYPE_CHECKING:
    from dial.api import Model
    from dial.serving.remote import Remote

Samples = Annotated[
    int,
    typer.Option(
        "--samples",
        min=1,
        max=defaults.MAX_SAMPLES,
        metavar="N",
        help="Runs of each setting; sample i uses seed + i.",
    ),
]


def _parameter(setting: Setting) -> inspect.Parameter:
    aliases = [alias for alias, name in ALIASES.items() if name == setting.name]
    option = typer.Option(
        *(f"--{name}" for name in (setting.label, *aliases)),
        help=f"{setting.help} Default: {setting.default:g}.",
        metavar="N" if setting.whole else "X",
        show_default=False,
        rich_help_panel=None if setting.group == KNOBS else setting.group,
    )
    annotation = Annotated[list[str] | None, option]
    return inspect.Parameter(
        setting.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )


def _typed(**texts: list[str] | None) -> dict[str, list[str]]:
    return {name: given for name, given in texts.items() if given}


with_parameters(_typed, [_parameter(setting) for setting in SETTINGS.values()])


@dataclass
class Grid:
    """Checked settings that wait for a model, which may recommend the others."""

    axes: Axes
    biases: Axes
    flags: dict[str, bool]
    recommended: bool
    preset: Sampler | None
    size: int = field(init=False)

    def __post_init__(self) -> None:
        self.size = len(grid.grid(Sampler(), self.axes, self.biases))  # which checks each

    def samplers(self, model: "Model | Remote", base: Sampler | None = None) -> list[Sampler]:
        base = self.preset or base or Sampler()
        if self.recommended:
            if settings := model.recommended():
                base = base.but(**settings, temp_last=True)
            else:
                streams.notice_once(
                    [f"{model.name} recommends no settings, so dial's own are used."]
                )
            if left := model.unapplied():
                streams.notice_once(
                    [f"--recommended does not apply these of its parameters: {', '.join(left)}."]
                )
        base = base.but(**self.flags)
        samplers = grid.grid(base, self.axes, self.biases)
        model.check(samplers[0])
        return samplers

    def applied(self, model: "Model | Remote", request: Request) -> Request:
        """The request, with these settings laid over its own. The grid must be a single point."""
        (sampler,) = self.samplers(model, request.sampler)
        return request.but(sampler=sampler)


@dataclass(frozen=True)
class Sampling:
    numbers: Annotated[dict[str, list[str]], MadeBy(_typed)]
    bias: Annotated[
        list[str] | None,
        typer.Option(
            "--bias",
            metavar="TEXT=X",
            help="Add X to a token's logit; -inf bans it. A word covers its form after a space "
            "too. Repeatable.",
            rich_help_panel=CUTS,
            show_default=False,
        ),
    ] = None
    temp_last: Annotated[
        bool,
        typer.Option(
            "--temp-last",
            help="Apply the temperature after the cuts, as llama.cpp does.",
            rich_help_panel=CUTS,
        ),
    ] = False
    ignore_eos: Annotated[
        bool,
        typer.Option(
            "--ignore-eos", help="Ban every token that ends the text.", rich_help_panel=CUTS
        ),
    ] = False
    recommended: Annotated[
        bool,
        typer.Option(
            "--recommended",
            help="Start from the settings that come with the model, with --temp-last.",
            rich_help_panel=CUTS,
        ),
    ] = False
    preset: Chosen = None

    def single(self) -> Grid:
        """One value for each setting: the last, if the option was repeated."""
        axes = {name: [SETTINGS[name].parse(texts[-1])] for name, texts in self.numbers.items()}
        biases = {token: [to_number(texts[-1], "bias")] for token, texts in self._biases().items()}
        return self._over(axes, biases)

    def grid(self, temps: Sequence[float] | None, models: int = 1) -> Grid:
        """Lists and ranges. If nothing else varies and no temperature is given, `temps` does."""
        if self.recommended and models > 1:
            raise InputError("--recommended suits one model, so it cannot go with a repeated -m.")
        axes = {name: _values(SETTINGS[name], texts) for name, texts in self.numbers.items()}
        biases = {
            token: [
                to_number(each, "bias") for each in grid.spread(",".join(texts), "bias", whole=True)
            ]
            for token, texts in self._biases().items()
        }
        if (
            temps
            and not self.preset
            and all(len(values) == 1 for values in (*axes.values(), *biases.values()))
        ):
            axes = {"temp": list(temps)} | axes
        return self._over(axes, biases)

    def _over(self, axes: Axes, biases: Axes) -> Grid:
        flags = {name: True for name in FLAGS if getattr(self, name)}
        preset = self.preset.sampler if self.preset else None
        return Grid(axes, biases, flags, self.recommended, preset)

    def _biases(self) -> dict[str, list[str]]:
        amounts: dict[str, list[str]] = {}
        for token, _, amount in (text.rpartition("=") for text in self.bias or ()):
            if not token:
                raise InputError(f"--bias takes TEXT=NUMBER, as in ' cat=-5', not {amount!r}.")
            amounts.setdefault(unescape(token), []).append(amount)
        return amounts


TURNABLE = [*map(label, (*SETTINGS, *ALIASES)), "bias", *map(label, FLAGS)]


def turned(sampler: Sampler, name: str, value: str) -> Sampler:
    """The sampler after a command such as `/top-p 0.5`, in a chat or an exploration."""
    key = name.lower().replace("-", "_")
    if label(key) not in TURNABLE:
        near = get_close_matches(label(key), TURNABLE, n=1)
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
    change = (
        Sampling({}, bias=[value]) if key == "bias" else Sampling({ALIASES.get(key, key): [value]})
    )
    point = change.single()
    return grid.grid(sampler, point.axes, point.biases)[0]


def _values(setting: Setting, texts: list[str]) -> list[float]:
    spelled = (grid.spread(text, setting.label, setting.whole) for text in texts)
    return [setting.parse(value) for values in spelled for value in values]
