"""The table of candidates. Its columns are the recipe: the model, the temperature, the cut."""

from rich.segment import Segment

from dial.engine.run import Candidate, Table
from dial.sampling.sampler import Sampler
from dial_cli.views import amounts, knobs, spelling
from dial_cli.views.lines import ACCENT, BOLD, DIM, MARKED, PLAIN, WINNER, Line, bar, fit

FRAME_ROWS = 3  # the heading, the cut line and the tail
_NUMBER = 7


def listed(table: Table, most: int, selected: int | None = None) -> list[Candidate]:
    """Up to `most` candidates, the kept ones first, and always the selected or rolled one."""
    everyone = list(dict.fromkeys([*table.candidates, table.chosen]))
    wanted = sorted(everyone, key=lambda each: (each.id != selected, each != table.chosen))
    shown = sorted(wanted[: max(1, most)], key=everyone.index)
    return sorted(shown, key=lambda candidate: candidate.cut_by is not None)


def table_lines(
    table: Table, sampler: Sampler, width: int, most: int, selected: int | None = None
) -> list[Line]:
    name_width = max(5, min(16, (width - 3 * _NUMBER) * 3 // 5 - 1))
    bar_width = max(0, width - name_width - 3 * _NUMBER - 3)

    def cells(name: str, *numbers: str) -> str:
        return fit(name, name_width) + "".join(f"{n[: _NUMBER - 1]:>{_NUMBER}}" for n in numbers)

    def odds(name: str, p_model: float, p_temp: float, p: float | None) -> str:
        rolled = "–" if p is None else amounts.percent(p)
        return cells(name, amounts.percent(p_model), amounts.percent(p_temp), rolled)

    def row(each: Candidate) -> Line:
        won = each.id == table.chosen.id
        style = MARKED if each.id == selected else WINNER if won else DIM if each.cut_by else PLAIN
        text = odds(
            spelling.piece(each.piece), each.p_model, each.p_temp, None if each.cut_by else each.p
        )
        picture = each.cut_by or bar(each.p, bar_width)
        after = f" {picture} ◀" if won else f" {picture}"
        return [Segment(text, style), Segment(after, DIM if each.cut_by else ACCENT)]

    shown = listed(table, most, selected)
    kept = [row(each) for each in shown if not each.cut_by]
    cut = [row(each) for each in shown if each.cut_by]
    rest = [max(0.0, 1 - sum(getattr(c, p) for c in shown)) for p in ("p_model", "p_temp", "p")]
    more_kept = table.kept > len(kept)
    more = f"{table.vocabulary - len(shown):,} more"
    more = more if len(more) <= name_width else "others"
    tail = [Segment(odds(more, rest[0], rest[1], rest[2] if more_kept else None), DIM)]
    heading = [
        Segment(
            cells("token", "model", f"T {round(table.temp, 2) or table.temp:.3g}", "rolled"), BOLD
        )
    ]
    line = [Segment(_cut_line(table, sampler).center(width, "─"), DIM)]
    return [heading, *kept, *([tail, line] if more_kept and not cut else [line, *cut, tail])]


def _cut_line(table: Table, sampler: Sampler) -> str:
    if table.kept == table.vocabulary:
        return " no cut "
    forbidden = any(each.cut_by == "constraint" for each in table.candidates)
    cause = knobs.cuts(sampler)
    cause = "the cut" if forbidden or not cause or "," in cause else cause
    if sampler.temp_last:  # the mass is after the temperature, and this cut came before it
        return f" {cause} keeps {table.kept:,} "
    return f" {cause} keeps {table.kept:,} · {amounts.percent(1 - table.cut_mass)} "
