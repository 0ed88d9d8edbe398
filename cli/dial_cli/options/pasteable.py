"""The command that runs what a sweep measured."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dial import defaults
from dial.files import FileText
from dial.request.field import Scope
from dial.request.reader import OWN_SETTINGS_REPLACED
from dial.request.request import Request, as_plain_fields, names_in
from dial.sampling.sampler import Sampler
from dial.sampling.settings import NAMES, label
from dial.studies.plan import Plan
from dial.studies.sweep_report import SweepReport
from dial.studies.sweep_row import SweepRow
from dial.text.phrases import Phrases
from dial_cli.options.given import RequestOptions
from dial_cli.options.groups import as_arguments
from dial_cli.options.model import ModelOptions
from dial_cli.options.source import PASTEABLE, STDIN, PromptSource, can_be_reread
from dial_cli.views.spelling import escape, quoted


@dataclass(frozen=True)
class Pasteable:
    """What a sweep was given. `prompts` is its file of cases, or None if it had one prompt."""

    given: RequestOptions
    source: PromptSource
    prompts: Path | None
    sheet: str | None
    model_options: ModelOptions

    def text(self, report: SweepReport, row: SweepRow) -> str:
        """Say how to run this row again, and name what that leaves out."""
        plan, request = report.plan, report.request_of(row)
        preset_name = plan.grid.preset_of(row.variant)
        preset = self.given.presets.get(preset_name or "", Request())
        words = ["--preset", preset_name] if preset_name else []
        words += _sampler_words(request.sampler, preset.sampler)
        if request.model == defaults.MODEL and "model" not in self.given.values:
            request = request.without("model")
        words += _field_words(request, preset, Scope.WRITING, Scope.MODEL)
        words += as_arguments(self.model_options)
        job = [
            *_field_words(request.without("examples", "shots"), preset, Scope.JOB),
            *_judge_words(plan),
        ]
        if self.given.few_shot.examples:
            words += ["--examples", str(self.given.few_shot.examples)]
        if "shots" in request.given:
            words += ["--shots", str(request.shots)]
        left_out = ["--best-of"] if plan.best_of > 1 else []
        if self.prompts:
            command, needs_input = self._batch([*words, *job], plan, self.prompts)
        else:
            command, needs_input = self._generate(words, plan, row)
            left_out += [flag for flag in job[::2] if flag != "--template"]
        note = f"(it leaves out the sweep's {', '.join(left_out)})" if left_out else ""
        how = ", pipe the same input into" if needs_input else ""
        return f"To use it{how}: {note}".rstrip() + f"\n  {command}"

    def _generate(self, words: list[str], plan: Plan, row: SweepRow) -> tuple[str, bool]:
        if row.request.template is not None:
            words += ["--template", row.request.template]
        prompt, needs_input = self.source.arguments(plan.cases[0].request.question)
        return _command("generate", *words, *prompt), needs_input

    def _batch(self, words: list[str], plan: Plan, path: Path) -> tuple[str, bool]:
        words += [word for name in plan.keep for word in ("--keep", name)]
        if any(OWN_SETTINGS_REPLACED in case.notes for case in plan.cases):
            words.append("--same-settings")
        lines = [case.source for case in plan.cases]  # a table's are JSON, which holds the same
        if not can_be_reread(path) and sum(map(len, lines)) <= PASTEABLE:
            piped = " ".join(map(quoted, lines))
            return f"printf '%s\\n' {piped} | {_command('batch', *words, str(STDIN))}", False
        if self.source.encoding != PromptSource.encoding:
            words += ["--encoding", self.source.encoding]
        if self.sheet is not None:
            words += ["--sheet", self.sheet]
        if not can_be_reread(path):
            return _command("batch", *words, str(STDIN)), True
        name = f"./{path}" if str(path).startswith("-") else str(path)
        return _command("batch", *words, name), False


def _command(*words: str) -> str:
    return " ".join(map(quoted, ["dial", *words]))


def _field_words(request: Request, preset: Request, *scopes: Scope) -> Iterator[str]:
    """The options that lay the request's fields over the preset's."""
    for name in names_in(*scopes):
        value = getattr(request, name)
        if name not in request.given or value == getattr(preset, name):
            continue
        if isinstance(value, FileText) and can_be_reread(value.path):
            yield from (
                "--system-file" if name == "system" else f"--{label(name)}",
                str(value.path),
            )
        elif isinstance(value, Phrases) and value.path and can_be_reread(value.path):
            yield from ("--ban-file", str(value.path))
        elif name in ("stop", "ban"):
            yield from _option_words(name, [escape(each) for each in value])
        else:
            yield from _option_words(*as_plain_fields({name: value}).popitem())


def _sampler_words(sampler: Sampler, preset: Sampler) -> Iterator[str]:
    for name in NAMES:
        value = getattr(sampler, name)
        if name == "bias":
            added = [pair for pair in value if pair not in preset.bias]
            yield from (f"--bias={escape(token)}={amount}" for token, amount in added)
        elif name in ("temp", "top_p") or value != getattr(preset, name):
            yield from _option_words(name, value)


def _judge_words(plan: Plan) -> Iterator[str]:
    options = plan.judges.options
    for name, value in vars(options).items():
        if value != getattr(type(options), name):
            yield from _option_words(name, value)


def _option_words(name: str, value: Any) -> Iterator[str]:
    flag = "-n" if name == "max_tokens" else f"--{label(name)}"
    if isinstance(value, bool):
        yield flag if value else f"--no-{label(name)}"
    elif isinstance(value, float):
        yield from (flag, repr(value).removesuffix(".0"))
    else:
        for each in value if isinstance(value, list) else [value]:
            yield from (flag, str(each))
