"""What to conclude from a sweep, in sentences."""

from collections.abc import Callable, Iterator

from rich.text import Text

from dial.engine.run import TAIL
from dial.studies.sweep_report import SweepReport
from dial.studies.sweep_row import SweepRow
from dial_cli.views import amounts, judging, sweep_rows
from dial_cli.views.lines import BOLD, DIM

Namer = Callable[[SweepRow], str]
_NAMED = 6
_TAIL_SHARE = 0.05
"""With this share of its tokens from the tail, a text has begun to derail."""


def verdict(report: SweepReport, name: Namer) -> Iterator[Text]:
    if not report.finished:
        yield from _partial(report)
        return
    samples = [sample for row in report.rows for sample in row.samples]
    truncated = sum(each.result.cut_short for each in samples) / len(samples)
    if truncated > 0.5:
        own = any("max_tokens" in case.own_fields for case in report.plan.cases)
        limit = "max_tokens in the cases; -n does not override it" if own else "-n"
        yield Text(
            f"Most samples ({truncated:.0%}) were truncated by the token limit, so this "
            f"measures unfinished answers. Raise {limit}.",
            BOLD,
        )
    yield from _winner(report, name) if report.plan.judged else _landmarks(report, name)
    if timeouts := report.plan.judges.timeouts:
        yield Text(f"A judge timed out on {amounts.count(timeouts, 'text')}, which failed.")


def _partial(report: SweepReport) -> Iterator[Text]:
    plan = report.plan
    yield Text(
        f"Partial results: the sweep was interrupted after {len(report.samples):,} of "
        f"{plan.total:,} runs, so no setting is named as the best.",
        BOLD,
    )
    shared = len(report.shared_units)
    if plan.has_several_cases:
        done = f"{shared:,} of {len(plan.cases):,} prompts"
    else:
        done = f"{shared * plan.samples_per_unit:,} of {plan.samples:,} samples"
    if shared:
        yield Text(f"The rows below are compared on the {done} that all of them finished.")
    else:
        yield Text("The rows below have finished nothing in common, so they cannot be compared.")
    if missing := len(plan.grid.variants) - len(report.rows):
        yield Text(f"{amounts.count(missing, 'other row')} had not begun.")


def _winner(report: SweepReport, name: Namer) -> Iterator[Text]:
    best, prompts = report.best, len(report.plan.cases)
    judge = judging.judged_by(report.plan.judges)
    if not best:
        yield Text(
            f"Nothing passed{judge}, so there is no best setting. Look at the answers below.", BOLD
        )
        has_text = any(case.gold and case.gold.is_text for case in report.plan.cases)
        if has_text and not report.plan.grid.options.extract:
            yield Text(judging.WHOLE_TEXT)
        return
    scope = f" on these {prompts:,} prompts" if prompts > 1 else ""
    yield Text(f"Best: {name(best)}, which {sweep_rows.result(report, best)}{scope}{judge}.", BOLD)
    if rivals := report.rivals:
        others = ", ".join(map(name, rivals[:_NAMED])) + (" and more" if rivals[_NAMED:] else "")
        if len(rivals) == len(report.rows) - 1 > 1:
            others = "any other setting"
        more = "prompts" if prompts > 1 else "--samples"
        yield Text(f"The results are too close to rule out {others}. More {more} may settle it.")
    elif len(report.rows) > 1:
        yield Text("It beat every other setting, by more than chance would explain.")
    if dropped := sum(row.dropped for row in report.rows):
        yield Text(f"The race dropped {amounts.count(dropped, 'setting')} early, marked ✗.")


def _landmarks(report: SweepReport, name: Namer) -> Iterator[Text]:
    rows = sorted(report.rows, key=lambda row: row.sampler.temp)
    looping = next((row for row in reversed(rows) if any(s.loops for s in row.samples)), None)
    derailed = next((row for row in rows if row.tail >= _TAIL_SHARE), None)
    yield Text(
        f"Samples end in a repeating loop at settings up to {name(looping)}."
        if looping
        else "No sample ends in a repeating loop."
    )
    tail = f"{_TAIL_SHARE:.0%} of its tokens were very unlikely (under {TAIL:.1%})"
    if derailed:
        yield Text(f"The text begins to derail at {name(derailed)}: at least {tail}.")
    else:
        yield Text(f"No setting derails: in each, fewer than {tail}.")
    yield Text("To have a best setting named, give --gold, --expect, --check or --rubric.", DIM)
