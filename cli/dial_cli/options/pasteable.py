"""The command that runs what a sweep measured."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from dial.request.case import Case
from dial.request.reader import OWN_SETTINGS_REPLACED
from dial.request.request import Request
from dial_cli.options.groups import as_arguments
from dial_cli.options.model import ModelOptions
from dial_cli.options.request import arguments
from dial_cli.options.source import PASTEABLE, STDIN, Source, can_be_reread
from dial_cli.views.spelling import quoted


@dataclass(frozen=True)
class Pasteable:
    verb: str
    rest: Sequence[str]
    """The words that give it its input."""
    lines: Sequence[str] = ()
    """What to pipe into it."""
    needs_input: bool = False
    """Whether that is too long to write out."""

    @staticmethod
    def for_prompt(source: Source, text: str) -> "Pasteable":
        words, needs_input = source.arguments(text)
        return Pasteable("generate", words, needs_input=needs_input)

    @staticmethod
    def for_cases(
        path: Path, cases: Sequence[Case], encoding: str, template: str | None
    ) -> "Pasteable":
        options = [] if template is None else ["--template", template]
        if any(OWN_SETTINGS_REPLACED in case.notes for case in cases):
            options.append("--same-settings")
        lines = [case.source for case in cases]  # a table's are JSON, which holds the same
        if not can_be_reread(path) and sum(map(len, lines)) <= PASTEABLE:
            return Pasteable("batch", [*options, str(STDIN)], lines)
        if encoding != Source.encoding:
            options += ["--encoding", encoding]
        if not can_be_reread(path):
            return Pasteable("batch", [*options, str(STDIN)], needs_input=True)
        return Pasteable(
            "batch", [*options, f"./{path}" if str(path).startswith("-") else str(path)]
        )

    def text(
        self,
        request: Request,
        model_options: ModelOptions,
        system_file: Path | None,
        vote: Sequence[str],
    ) -> str:
        own = arguments(
            request, system_file if system_file and can_be_reread(system_file) else None
        )
        words = [
            "dial",
            self.verb,
            *own,
            *as_arguments(model_options),
            *(vote if self.verb == "batch" else ()),
            *self.rest,
        ]
        command = " ".join(map(quoted, words))
        if self.lines:
            command = f"printf '%s\\n' {' '.join(map(quoted, self.lines))} | {command}"
        return f"To use it{', pipe the same input into' if self.needs_input else ''}:\n  {command}"
