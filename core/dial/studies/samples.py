"""One finished run of a sweep."""

from dataclasses import dataclass
from typing import NamedTuple

from dial.engine.run import Result
from dial.jsonio import Json
from dial.request.case import Case
from dial.studies.plan import Plan


class Place(NamedTuple):
    """Which run of a sweep this is: the indices of its case, its row and its sample."""

    case: int
    row: int
    number: int

    def unit(self, plan: Plan) -> int:
        """The unit of evidence that the run counts towards."""
        return self.case if plan.has_several_cases else self.number // plan.samples_per_unit


@dataclass(frozen=True, slots=True)
class Sample:
    plan: Plan
    place: Place
    result: Result
    loops: bool
    """Whether its text ends by repeating itself."""
    answer: str | None
    """The part of its text that is compared and voted on."""
    passed: bool | None

    @property
    def case(self) -> Case:
        return self.plan.cases[self.place.case]

    def to_json(self) -> Json:
        grid, case = self.plan.grid, self.case
        judge = self.plan.judges.options.judge_model
        extras = {"id": case.id, "passed": self.passed, "judged_by": judge}
        extras = {name: value for name, value in extras.items() if value is not None}
        tag = grid.tag(grid.variants[self.place.row])
        return self.result.to_json() | extras | tag | case.kept_fields(self.plan.keep)
