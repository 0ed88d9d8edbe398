"""What to conclude from a sweep, in sentences."""

from collections.abc import Callable, Iterator

from rich.text import Text

from dial.engine.run import TAIL
from dial.studies.sweep_report import TAIL_SHARE, SweepReport
from dial.studies.sweep_row import Row
from dial_cli.views import amounts
from dial_cli.views.lines import BOLD, DIM

Namer = Callable[[Row], str]
_NAMED = 6


def verdict(report: SweepReport, name: Namer) -> Iterator[Text]:
    if report.truncated > 0.5:
        own = any("max_tokens" in case.own for case in report.design.cases)
        limit = "the cases' own max_tokens, which -n leaves alone" if own else "-n"
        yield Text(
            f"Most samples ({report.truncated:.0%}) were truncated by the token limit, so this "
            f"measures unfinished answers. Raise {limit}.",
            BOLD,
        )
    yield from _winner(report, name) if report.judged else _landmarks(report, name)
    if report.timeouts:
        yield Text(f"A judge timed out on {amounts.count(report.timeouts, 'text')}, which failed.")


def _winner(report: SweepReport, name: Namer) -> Iterator[Text]:
    best, prompts, tries = report.best, len(report.design.cases), report.design.best_of
    if not best or not best.ranked:
        yield Text("Nothing passed, so there is no best setting. Look at the answers below.", BOLD)
        if report.design.judging.gold and not report.design.judging.extract:
            yield Text(
                "--gold wants the answer alone. Ask for that, or find it in a sentence with "
                "--extract."
            )
        return
    within = f" within {tries} tries" if tries > 1 else ""
    within += f" by a vote of {report.design.judging.vote}" if best.votes else ""
    scope = f" on these {prompts:,} prompts" if prompts > 1 else ""
    yield Text(f"Best: {name(best)}, which passed {best.ranked.merit:.0%}{within}{scope}.", BOLD)
    if rivals := report.rivals:
        others = ", ".join(map(name, rivals[:_NAMED])) + (" and more" if rivals[_NAMED:] else "")
        if len(rivals) == len(report.rows) - 1 > 1:
            others = "any other setting"
        evidence, more = ("prompts", "prompts") if prompts > 1 else ("samples", "--samples")
        yield Text(f"These {evidence} cannot tell it apart from {others}. More {more} may.")
    elif len(report.rows) > 1:
        yield Text("It beat every other setting, by more than chance would explain.")
    if dropped := sum(row.dropped for row in report.rows):
        yield Text(f"The race dropped {amounts.count(dropped, 'setting')} early, marked ✗.")


def _landmarks(report: SweepReport, name: Namer) -> Iterator[Text]:
    looping, derailed = report.last_looping, report.first_derailed
    yield Text(f"Loops last appear at {name(looping)}." if looping else "No sample ends in a loop.")
    tail = f"{TAIL_SHARE:.0%} of tokens had a probability under {TAIL:.1%}"
    if derailed:
        yield Text(f"The tail begins at {name(derailed)}, where at least {tail}.")
    else:
        yield Text(f"No setting reaches the tail, where {tail}.")
    yield Text("No best setting is named without --gold, --expect or --check.", DIM)
