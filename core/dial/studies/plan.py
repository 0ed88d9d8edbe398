"""What a sweep sets out to do. A plan is checked when it is made, before any model loads."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from math import ceil, lcm

from dial import defaults
from dial.errors import InputError
from dial.judges.judges import NEEDS_A_JUDGE, Judges
from dial.judges.voting import vote_by_for
from dial.request.case import Case, check_keep, examples_note, unused_note
from dial.request.field import Scope
from dial.request.gold_fields import NO_GOLD_AT_ALL, no_gold_note
from dial.request.request import Request, merge, names_in
from dial.sampling.seeds import derive_seed
from dial.studies.grid import Grid, Variant, check_samples


class Plan:
    """A sweep's work: each row of the `grid` writes `samples` texts for each of the `cases`.

    Rows are compared on independent "units of evidence". With several cases, a unit is a case.
    With one prompt, it is a sample, or a block of samples that makes whole votes.

    `source` is what to call the cases in an error, and `keep` names their fields that each run's
    JSON copies.
    """

    def __init__(
        self,
        grid: Grid,
        cases: Iterable[Case],
        judges: Judges,
        *,
        source: str,
        samples: int = defaults.SWEEP_SAMPLES,
        best_of: int = 1,
        race: bool = False,
        keep: Sequence[str] = (),
        ray: str | None = None,
    ) -> None:
        self.grid, self.judges, self.keep, self.ray = grid, judges, keep, ray
        self.samples, self.best_of, self.race = samples, best_of, race
        self.votes = sorted({request.vote for request in grid.requests})
        """The sizes of the rows' votes, in rising order. 1 means no vote."""
        self._check_options()
        gathered = self._gather(cases, source)
        self._without_gold = [case.line for case in gathered if case.lacks_gold]
        self.cases = self._with_separate_seeds([case for case in gathered if case.is_judged])
        self._also_examples = len(gathered) - len(self._without_gold) - len(self.cases)
        self.judged = self._check_judges()
        self.has_several_cases = len(self.cases) > 1
        """Whether there are several cases."""
        self.total = len(self.cases) * len(grid.variants) * samples
        self.samples_per_unit = samples if self.has_several_cases else lcm(*self.votes)
        """How many samples of a row make one unit of evidence."""
        self._vote_by = Request(vote_by=vote_by_for(self.cases))
        self._overridden = set(names_in(Scope.WRITING))
        """The fields that every case sets for itself."""
        for case in self.cases:
            self._overridden.intersection_update(case.replaced_fields)

    @property
    def units(self) -> range:
        """The indices of the units of evidence."""
        return range(
            len(self.cases)
            if self.has_several_cases
            else ceil(self.samples / self.samples_per_unit)
        )

    def request_of(self, variant: Variant) -> Request:
        """What a row sends, apart from the cases. A default that no case uses is left out."""
        request = merge(variant.under.without(*self._overridden), variant.over)
        return merge(self._vote_by, request) if request.vote > 1 else request

    def every_case_sets(self, name: str) -> bool:
        return name in self._overridden

    @property
    def notes(self) -> list[str]:
        """The notices to show before the work begins."""
        notes = [note for case in self.cases for note in case.notes]
        if self._without_gold:
            notes.append(no_gold_note(self._without_gold))
        if self._also_examples:
            notes.append(examples_note(self._also_examples))
        requests = self.grid.requests
        for name in names_in(Scope.WRITING):
            if name in self.grid.axes and any(name in case.own_fields for case in self.cases):
                notes.append(f"each `{name}` that is compared replaces the cases' own.")
            elif self.every_case_sets(name) and any(name in each.given for each in requests):
                notes.append(unused_note(name))
        return list(dict.fromkeys(notes))

    def _check_options(self) -> None:
        check_samples(self.samples)
        if self.best_of < 1:
            raise InputError(f"`best_of` must be 1 or more, not {self.best_of}.")
        vote = self.votes[-1]
        if self.best_of > 1 and vote > 1:
            raise InputError(
                f"`best_of` cannot go with a vote of {vote}: they are two ways to rank. Leave one "
                "out, or give `vote` 1 to turn off a preset's."
            )
        for name, tries in (("best_of", self.best_of), ("vote", lcm(*self.votes))):
            if tries > self.samples:
                raise InputError(
                    f"with this `{name}`, `samples` must be at least {tries}, not {self.samples}."
                )
        for request in self.grid.requests:
            self.judges.check_request(request.but(vote=vote), self.grid.options)
        check_keep(self.keep)
        for name in self.grid.tag(self.grid.variants[0]).keys() & self.keep:
            raise InputError(f"`keep` {name} would overwrite the field that names a run's row.")
        if self.ray is None:
            return
        compared = {*self.grid.axes, *self.grid.varying}
        if compared.intersection(names_in(Scope.MODEL)):
            raise InputError("`ray` runs one model, so it cannot go with more than one `model`.")

    def _gather(self, cases: Iterable[Case], source: str) -> list[Case]:
        """Read every case. A sweep that left a bad one out would answer a different question."""
        gathered = []
        for case in cases:
            if case.error:
                raise InputError(f"{source}, line {case.line}: {case.error}")
            gathered.append(case)
            runs = len(gathered) * len(self.grid.variants) * self.samples
            if runs > defaults.MAX_RUNS:
                limit = defaults.MAX_RUNS
                raise InputError(f"that is at least {runs:,} runs; the limit is {limit:,}.")
        if not gathered:
            raise InputError(f"{source} holds no prompts.")
        if all(case.lacks_gold for case in gathered):
            raise InputError(NO_GOLD_AT_ALL)
        if not any(case.is_judged for case in gathered):
            raise InputError(
                f"every case in {source} is also an example, which leaves none to judge. Use fewer "
                "examples with `shots`, or give other cases."
            )
        return gathered

    def _with_separate_seeds(self, cases: list[Case]) -> list[Case]:
        """Reseed cases whose samples would share seeds: each must be independent evidence."""
        base = Request(seed=self.grid.seed)
        seeds = [case.merged(base).seed for case in cases]
        note = "cases that would share dice, by their ids or seeds, are given their own."
        free_from = 0  # a case's samples take consecutive seeds, from the case's own on
        for index in sorted(range(len(cases)), key=seeds.__getitem__):
            case = cases[index]
            if seeds[index] < free_from:
                request = case.request.but(seed=derive_seed(seeds[index], f"line {case.line}"))
                cases[index] = replace(case, request=request, notes=(*case.notes, note))
            else:
                free_from = seeds[index] + self.samples
        return cases

    def _check_judges(self) -> bool:
        """Whether the cases are judged. It must be all of them or none."""
        unjudged = []
        for case in self.cases:
            with case.naming_errors():
                if not self.judges.any_applies(case):
                    unjudged.append(case)
        if 0 < len(unjudged) < len(self.cases):
            raise InputError(
                f'prompt {unjudged[0].id} has no "expect" and others do; add one, or give `expect`.'
            )
        ranked_by = {"race": self.race, "vote": self.votes[-1] > 1, "best_of": self.best_of > 1}
        for name, wanted in ranked_by.items():
            if wanted and unjudged:
                raise InputError(f"`{name}` {NEEDS_A_JUDGE}")
        return not unjudged
