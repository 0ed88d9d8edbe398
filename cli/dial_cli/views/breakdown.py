"""Where a sweep's best row goes wrong: by field, by label, and which label it gave instead."""

from collections.abc import Iterator, Sequence

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from dial.studies.sweep_report import SweepReport
from dial_cli.views import amounts
from dial_cli.views.grids import grid, one_line
from dial_cli.views.lines import DIM

_ROWS = 12
_CONFUSIONS = 8
LABELS_LEGEND = (
    "precision: how often it was right when given · recall: how often it was given when right"
)


def breakdown_view(report: SweepReport) -> Iterator[RenderableType]:
    if fields := field_rows(report):
        yield from _table(["field", "passed"], fields, _ROWS)
    if labels := label_rows(report):
        yield from _table(["label", "cases", "precision", "recall"], labels, _ROWS)
        yield Text(LABELS_LEGEND, DIM)
    confusions = report.labels.confusions
    if any(each.said for each in confusions):
        rows = [(gold, said or "(no label)", f"{times:,}") for gold, said, times in confusions]
        yield from _table(["right", "mistaken for", "times"], rows, _CONFUSIONS, texts=2)


def field_rows(report: SweepReport) -> list[tuple[str, ...]]:
    """Each field and its pass rate, the worst first."""
    names = sorted(report.fields, key=report.fields.__getitem__)
    return [(name, _percent(report.fields[name])) for name in names]


def label_rows(report: SweepReport) -> list[tuple[str, ...]]:
    """Each label that was due or given, with its cases, precision and recall, the worst first."""
    scores = report.labels.scores
    seen = [name for name, each in scores.items() if each.cases or each.precision is not None]
    seen.sort(key=lambda name: min(scores[name].precision or 0, scores[name].recall or 0))
    return [(name, f"{scores[name].cases:,}", *map(_percent, scores[name][:2])) for name in seen]


def _percent(share: float | None) -> str:
    return "–" if share is None else f"{share:.0%}"


def _table(
    headings: list[str], rows: Sequence[tuple[str, ...]], most: int, texts: int = 1
) -> Iterator[RenderableType]:
    """The first `most` rows, of which the first `texts` columns are words and the rest figures."""
    table: Table = grid()
    for index, heading in enumerate(headings):
        is_text = index < texts
        table.add_column(heading, justify="left" if is_text else "right", no_wrap=not is_text)
    for row in rows[:most]:
        table.add_row(*map(one_line, row))
    yield from ("", table)
    if rest := len(rows[most:]):
        yield Text(f"and {amounts.count(rest, 'more row')}, which --export FILE.html shows", DIM)
