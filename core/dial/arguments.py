"""Turns the arguments of `Model`'s methods into requests and cases."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from dial import files
from dial.errors import InputError
from dial.jobs.cases import CaseFile
from dial.jobs.few_shot import FewShot
from dial.jobs.sources import CaseList, CaseSource
from dial.request.examples import Example
from dial.request.field import Scope
from dial.request.reader import Reader
from dial.request.request import Content, Request, merge, names_in
from dial.sampling.sampler import Sampler
from dial.sampling.settings import NAMES as SETTING_NAMES

Asked = Content | Request
"""Text, messages, or a whole request. Keywords that are given beside a request win."""
Cases = Iterable[Mapping[str, Any] | str] | PathLike[str]
PROMPT_FIELDS = ("template", "examples", "shots")
JOB_FIELDS = names_in(Scope.JOB)


def request(asked: Asked, allowed: Sequence[str], fields: Mapping[str, Any]) -> Request:
    """Merge keywords over what was asked. A job's or a model's field must be among `allowed`."""
    keywords = dict(fields)
    uncalibrated = keywords.pop("uncalibrated", False)
    base = asked if isinstance(asked, Request) else Request(asked)
    merged = merge(base, Request(**keywords))
    if merged.calibration:  # it brings how its answers were read
        allowed = JOB_FIELDS
    refused = merged.stated(Scope.JOB, Scope.MODEL).keys() - set(allowed)
    if refused:
        raise InputError(f"`{min(refused)}` is not an option of this method.")
    return merged.without("calibration") if uncalibrated else merged


def one_prompt(asked: Asked, fields: dict[str, Any]) -> Request:
    """The whole request of a method that takes one prompt, with its template filled."""
    with few_shot(fields) as finder:
        merged = request(asked, PROMPT_FIELDS, fields)
        merged = merge(merged, finder.fields([merged]))
    if merged.template is None:
        return merged
    return Reader([merged]).from_prompt(merged.prompt).merged(merged)


@contextmanager
def few_shot(fields: dict[str, Any]) -> Iterator[FewShot]:
    """Remove `choice_from` from these keywords, and `examples` unless they are a preset's."""
    choice_from = fields.pop("choice_from", None)
    if choice_from is not None and fields.get("constraint") is not None:
        raise InputError("`choice_from` makes a `constraint`, so give only one of them.")
    given = fields.get("examples")
    are_read = isinstance(given, list | tuple) and all(isinstance(e, Example) for e in given)
    with ExitStack() as stack:
        examples = None
        if given is not None and not are_read:
            examples = stack.enter_context(source(fields.pop("examples"), "examples"))
        yield FewShot(examples, choice_from)


@contextmanager
def source(cases: Cases, what: str = "cases", sheet: str | None = None) -> Iterator[CaseSource]:
    if isinstance(cases, PathLike):
        with files.open_input(Path(cases)) as stream:
            yield CaseFile(stream, fspath(cases), sheet=sheet)
    elif isinstance(cases, str) or not isinstance(cases, Iterable):
        raise InputError(f"{what} must be a list, or a pathlib.Path to a file of them.")
    elif sheet is not None:
        raise InputError(f"`sheet` names a sheet of a workbook, and these {what} are a list.")
    else:
        yield CaseList(cases, f"the list of {what}")


def refuse_settings(samplers: Sequence[Sampler] | None, fields: Mapping[str, Any]) -> None:
    """Refuse a sampler's setting as a keyword beside `samplers`, which would replace it."""
    names = fields.keys() & SETTING_NAMES
    if samplers is not None and names:
        raise InputError(f"give `{min(names)}` to each of the `samplers`, not as a keyword.")
