"""All that a command line says about a request: its presets, its fields and its sampler."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Literal

from dial import defaults
from dial.engine.loading import LoadOptions
from dial.errors import InputError
from dial.request import calibrated
from dial.request.field import Scope
from dial.request.presets import Preset
from dial.request.request import TOOL_FIELDS, Request, merge, names_in
from dial_cli.options.few_shot import FewShotOptions
from dial_cli.options.groups import MadeBy
from dial_cli.options.presets import PresetNames
from dial_cli.options.presets import option as presets_option
from dial_cli.options.request import Values, options_for
from dial_cli.options.sampling import Sampling
from dial_cli.options.source import PromptSource
from dial_cli.terminal import streams

Use = Literal["used", "dropped", "left out"]
"""What becomes of a preset's calibration. It is dropped only when the user has asked for that."""


@dataclass(frozen=True)
class RequestOptions:
    presets: Mapping[str, Request]
    values: Values
    sampling: Sampling
    few_shot: FewShotOptions

    @property
    def options(self) -> Request:
        """The fields that were given one value, apart from the sampler's."""
        return Request(**{name: each[0] for name, each in self.values.items() if len(each) == 1})

    def request(self, saved: Request | None = None) -> Request:
        """Merge it all into one request, over the one that was `saved` if there is one."""
        request = self.fields(saved)
        return request.but(sampler=self.sampling.single(request.sampler))

    def fields(self, saved: Request | None = None) -> Request:
        """The same, without the sampler's options."""
        last_model = {"model": self.values["model"][-1:]} if "model" in self.values else {}
        single = replace(self, values=self.values | last_model)
        for name, each in (*single.values.items(), ("preset", list(self.presets))):
            if len(each) > 1:
                raise InputError(f"only compare and sweep take more than one `{name}`.")
        return merge(default_request(saved), *self.presets.values(), single.options)

    def asked(self, request: Request, source: PromptSource) -> Request:
        """The request with its examples, and with the prompt that is read from `source`."""
        request = merge(request, self.few_shot.fields([request], source.encoding))
        prompt = source.read(request.raw)
        if request.template is None:
            return request.but(prompt=prompt)
        from dial.request.reader import Reader  # not at the top: most short calls need none

        case = Reader([request]).from_prompt(prompt)
        streams.notice_once(case.notes)
        return case.merged(request)

    def check_calibration(self, request: Request, loading: LoadOptions) -> None:
        """Refuse a request whose calibration no longer holds."""
        calibrated.refuse(self.calibration_changes(request, loading))

    def calibration_changes(self, request: Request, loading: LoadOptions) -> list[str]:
        """What voids the request's calibration, if it has one. It needs no loaded model."""
        if not request.calibration:
            return []
        changed = calibrated.changes(request, loading)
        return [*changed, "recommended"] if self.sampling.recommended else changed


def default_request(saved: Request | None) -> Request:
    """The lowest layer: the default model, then what was saved, then $DIAL_MODEL."""
    chosen = Request(model=os.environ.get("DIAL_MODEL") or None)
    return merge(Request(model=defaults.MODEL), saved or Request(), chosen)


Uncalibrated = Annotated[
    bool,
    presets_option("--uncalibrated", metavar=None, help="Go on without the preset's calibration."),
]


def _calibration_is_used(uncalibrated: Uncalibrated = False) -> Use:
    return "dropped" if uncalibrated else "used"


def _given(
    *names: str, calibration: Callable[..., Use] = lambda: "left out"
) -> Callable[..., RequestOptions]:
    """Make the group of options for a command that takes these fields, and the model's.

    `calibration` is the group of options that says what becomes of a preset's calibration.
    """
    options = options_for([*(name for name in names if name != "examples"), *names_in(Scope.MODEL)])
    few_shot_options = FewShotOptions if "examples" in names else lambda: FewShotOptions()

    def given(
        sampling: Sampling,
        values: Annotated[Values, MadeBy(options)],
        few_shot: Annotated[FewShotOptions, MadeBy(few_shot_options)],
        preset: PresetNames = None,
        *,
        use: Annotated[Use, MadeBy(calibration)],
    ) -> RequestOptions:
        if few_shot.choice_from is not None and "constraint" in values:
            raise InputError("use only one of --choice-from, --choice, --schema and the like.")
        presets = {name: _usable(Preset.load(name).request, names, use) for name in preset or ()}
        if few_shot.examples:  # or a preset's `shots` of 0 would hide them
            presets = {name: each.without("shots") for name, each in presets.items()}
        return RequestOptions(presets, values, sampling, few_shot)

    return given


def _usable(preset: Request, names: Sequence[str], use: Use) -> Request:
    """What a command that takes these fields can use of a preset. It says what it leaves out."""
    notes = []
    if use == "left out" and preset.calibration:
        notes.append("the preset's calibration applies only in generate, batch and serve.")
    if use != "used":
        preset = preset.without("calibration")
    if preset.vote > 1 and "vote" not in names and not preset.calibration:
        notes.append(f"the preset's vote of {preset.vote} applies only in batch and sweep.")
    if "examples" not in names:
        unused = [name for name in _PROMPTING if getattr(preset, name)]
        notes += [f"this command leaves out the preset's {name}." for name in unused]
        preset = preset.without(*_PROMPTING)
    streams.notice_once(notes)
    return preset


_WRITING = [name for name in names_in(Scope.WRITING) if name not in TOOL_FIELDS]
_PROMPTING = ("template", "examples", "shots")
_ONE_PROMPT = (*_WRITING, *_PROMPTING)
_CASES = ("seed", *_WRITING, *names_in(Scope.JOB))
_USED = _calibration_is_used
ForGenerate = Annotated[RequestOptions, MadeBy(_given("seed", *_ONE_PROMPT, calibration=_USED))]
ForPrompt = Annotated[RequestOptions, MadeBy(_given("seed", *_ONE_PROMPT))]
ForOdds = Annotated[RequestOptions, MadeBy(_given(*_ONE_PROMPT))]
ForServe = Annotated[RequestOptions, MadeBy(_given(*_ONE_PROMPT, calibration=_USED))]
ForChat = Annotated[RequestOptions, MadeBy(_given("seed", *_WRITING))]
ForScore = Annotated[RequestOptions, MadeBy(_given("system", "raw", "think", "think_budget"))]
ForSweep = Annotated[RequestOptions, MadeBy(_given(*_CASES))]
ForBatch = Annotated[RequestOptions, MadeBy(_given(*_CASES, calibration=_USED))]
ForCalibrate = Annotated[RequestOptions, MadeBy(_given(*_CASES, calibration=lambda: "dropped"))]
