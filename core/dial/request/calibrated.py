"""Whether a calibration still holds. Any change but the prompt and the seed voids it.

A calibration stores a digest of each thing that it was measured with, so a change can be named.
"""

from __future__ import annotations

import hashlib
from dataclasses import replace
from typing import TYPE_CHECKING

from dial import jsonio
from dial.calibration.calibration import Calibration
from dial.engine.loading import LoadOptions
from dial.errors import InputError
from dial.jsonio import Json
from dial.request.field import Scope
from dial.request.request import Request, as_plain_fields
from dial.sampling.settings import NAMES as SETTING_NAMES

if TYPE_CHECKING:
    from dial.request.case import Case

_NOT_OPTIONS = {
    "file": "the model's file",
    "messages": "earlier turns",
    "calibration": "its own figures",
}


def sealed(calibration: Calibration, request: Request, loading: LoadOptions) -> Calibration:
    """Tie a calibration to the request and the model that it was measured with."""
    return replace(calibration, digests=_digests(calibration, request, loading))


def changes(request: Request, loading: LoadOptions) -> list[str]:
    """What differs from when the request's calibration was measured."""
    if not request.calibration:
        return []
    stored = request.calibration.digests
    now = _digests(request.calibration, request, loading)
    return [name for name in {**now, **stored} if now.get(name) != stored.get(name)]


def changes_by(case: Case, request: Request) -> list[str]:
    """What a case changes in a calibrated request, where the measured cases did not."""
    if not request.calibration:
        return []
    names = [name for name in own_names(case) if name not in request.calibration.case_fields]
    given = case.request.given
    return [name for name in names if name not in given or given[name] != _value(request, name)]


def own_names(case: Case) -> list[str]:
    """What a case brings besides one prompt and a seed."""
    names = set(case.own_fields) - {"prompt", "seed"}
    prompt = case.request.prompt
    if not isinstance(prompt, str) and [each["role"] for each in prompt[:-1]] not in (
        [],
        ["system"],
    ):
        names.add("messages")
    return sorted(names)


def refuse(changed: list[str]) -> None:
    """Raise the error for these changes, if there are any."""
    if changed:
        raise InputError(
            f"the calibration does not hold after a change to {listed(changed)}. Undo that, run "
            "`dial calibrate` again, or go on without it by giving `uncalibrated`."
        )


def listed(changed: list[str]) -> str:
    return ", ".join(_NOT_OPTIONS.get(name, f"`{name}`") for name in changed)


def _value(request: Request, name: str) -> object:
    return getattr(request.sampler if name in SETTING_NAMES else request, name)


def _digests(calibration: Calibration, request: Request, loading: LoadOptions) -> dict[str, str]:
    """A digest of each thing that is not at its default, so that later fields change nothing."""
    request = request.completed().but(examples=request.shown_examples).without("shots")
    model = loading.identity()
    facts: Json = {"file": [model["file"], model.get("system")]}
    facts |= {"ctx": model["ctx"], "chat_template": model["template"]}
    facts |= loading.adapter_identity()
    facts |= request.sampler.stated()
    facts |= as_plain_fields(request.stated(Scope.WRITING, Scope.JOB))
    facts["calibration"] = replace(calibration, digests={}).to_json()
    return {name: _digest(value) for name, value in facts.items() if value is not None}


def _digest(value: object) -> str:
    return hashlib.blake2b(jsonio.dumps(value).encode(), digest_size=6).hexdigest()
