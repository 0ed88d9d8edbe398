"""`--examples` and `--choice-from`: the options whose values are read from a table."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from dial.request.request import Request
from dial_cli.options.request import constraint_option
from dial_cli.options.source import open_stream, option

if TYPE_CHECKING:
    from dial.jobs.sources import CaseSource
    from dial.judges.judges import Judges


@dataclass(frozen=True)
class FewShotOptions:
    examples: Annotated[
        Path | None,
        option(
            "--examples",
            metavar="FILE",
            help="Show the model this table's prompts and answers first, as earlier turns.",
        ),
    ] = None
    choice_from: Annotated[
        str | None,
        constraint_option(
            "--choice-from", metavar="FIELD", help="Answer with one of this column's values."
        ),
    ] = None

    def fields(
        self,
        requests: Sequence[Request],
        encoding: str,
        judges: "Judges | None" = None,
        cases: "CaseSource | None" = None,
        keep: Sequence[str] = (),
    ) -> Request:
        """The examples and the labels to add to these requests."""
        if self == FewShotOptions() and not any(request.shots for request in requests):
            return Request()
        from dial.jobs.cases import CaseFile  # not at the top: most short calls read no table
        from dial.jobs.few_shot import FewShot

        with ExitStack() as stack:
            examples = None
            if self.examples:
                stream, name = open_stream(self.examples)
                examples = CaseFile(stack.enter_context(stream), name, encoding)
            return FewShot(examples, self.choice_from).fields(requests, judges, cases, keep)
