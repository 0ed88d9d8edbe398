"""One run: its text, tinted by surprise, beside its table."""

from collections import Counter

from rich.console import Group
from rich.segment import Segment
from rich.text import Text

from dial.engine.run import Step, Table
from dial.request.request import Request
from dial_cli.views import amounts, endings, knobs
from dial_cli.views.lines import (
    ACCENT,
    DIM,
    TAKEN_BACK,
    Flow,
    Line,
    as_block,
    beside,
    phrases,
    tint,
)
from dial_cli.views.spelling import one_line
from dial_cli.views.surprises import Surprise, surprises
from dial_cli.views.table import FRAME_ROWS, legend, table_lines, width_needed

_SIDE_BY_SIDE = 76
_NARROWEST_TEXT = 20
_STACKED_ROWS = 6
_LISTED_PHRASES = 8


class Panes:
    """Divides the screen between the text and the table: side by side, or stacked if narrow."""

    def __init__(self, width: int, height: int, table: Table | None, candidates: int) -> None:
        self.side_by_side = width >= _SIDE_BY_SIDE
        table_height = height if self.side_by_side else height * 2 // 3
        self.candidates = max(1, min(candidates, table_height - FRAME_ROWS))
        needed = width_needed(table, self.candidates) if table else 0
        if self.side_by_side:
            usual = min(54, max(44, width * 2 // 5))
            self.table_width = max(usual, min(needed, width - _NARROWEST_TEXT))
            self.text_width = width - self.table_width - 3
            self.text_rows = height
        else:
            self.table_width = min(width, max(54, needed))
            self.text_width = width
            self.text_rows = max(1, height - self.candidates - FRAME_ROWS)

    def arrange(self, text: list[Line], table: list[Line]) -> list[Line]:
        if self.side_by_side:
            return beside([(text, self.text_width), (table, self.table_width)])
        return [*text, *table]


class RunView:
    def __init__(self, request: Request, candidates: int) -> None:
        self._request, self._candidates = request, candidates
        self._flow = Flow()
        self._started = self._latest = 0.0
        self._tokens: list[Surprise] = []
        self._taken_back: Counter[str] = Counter()
        self.step: Step | None = None
        self.outgrown = False
        """Whether the text has become taller than the table beside it."""

    def add(self, step: Step, now: float) -> None:
        self._flow.add_reasoning(step.reasoning)
        if step.taken_back:
            self._flow.add_taken_back(step.taken_back)
            self._taken_back.update(one_line(words.strip()) for words in step.taken_back)
        self._flow.add_answer(self._shown(step), tint(step.surprise))
        self._latest = now
        self._started = self._started or self._latest
        self.step = step
        usual = step.table.favourite if step.table else None
        if usual and step.id != usual.id and not step.closes_reasoning:
            self._tokens.append(
                Surprise(step.position + 1, step.piece, step.surprise, usual.piece, usual.p_model)
            )

    @staticmethod
    def _shown(step: Step) -> str:
        """A step's part of the answer. Calls are shown as they are written, and not again after."""
        if step.result and step.result.tool_calls:
            return step.text.removesuffix(step.result.text).rstrip("\n") + step.call
        return step.text + step.call

    def frame(self, width: int, height: int) -> list[Line]:
        table = self.step and self.step.table
        if not table:
            return phrases([*self._settings(), "reading the prompt…"], width)
        now = [f"{table.kept:,} kept", f"entropy {table.entropy:.1f} bits", *self._speed()]
        status = [legend(width), *phrases([*self._settings(), *now], width)[:2]]
        panes = Panes(width, height - len(status), table, self._candidates)
        text = self._flow.lines(panes.text_width - 1, panes.text_rows)
        text[-1] = [*text[-1], Segment("▌", ACCENT)]
        usual_rows = panes.candidates + FRAME_ROWS if panes.side_by_side else _STACKED_ROWS
        self.outgrown |= len(text) >= min(panes.text_rows, usual_rows + 1)
        lines = table_lines(table, self._request.sampler, panes.table_width, panes.candidates)
        return [*panes.arrange(text, lines), *status]

    def text(self) -> Text:
        """The text that stands, without what was taken back."""
        text = Text.assemble(*(span for span in self._flow.spans if span[1] is not TAKEN_BACK))
        text.remove_suffix("\n")
        return text

    def summary(self) -> list[str]:
        step = self.step
        result = step and step.result
        ending = endings.of(result) if result else "interrupted"
        tokens = amounts.count(step.position + 1 if step else 0, "token")
        taken_back = [f"{self._taken_back.total():,} taken back"] if self._taken_back else []
        return [*self._settings(), tokens, *taken_back, *self._speed(), ending]

    def afterword(self) -> Group:
        """What is left to look at when the run has ended."""
        tables = list(surprises(self._tokens))
        heading = [Text("The most surprising tokens:", DIM)] if tables else []
        result = self.step and self.step.result
        if result and result.choices_mass is not None:
            heading.insert(0, Text(_about_labels(result.choices_mass), DIM))
        if self._taken_back:
            heading.insert(0, Text(_about_taken_back(self._taken_back), DIM))
        return Group(*heading, *tables)

    def page(self, width: int) -> Group:
        return Group(self.text(), as_block(phrases(self.summary(), width)), self.afterword())

    def _settings(self) -> list[str]:
        return [knobs.with_seed(self._request)]

    def _speed(self) -> list[str]:
        seconds = self._latest - self._started
        return [f"{self.step.position / seconds:.0f} tok/s"] if self.step and seconds else []


def _about_taken_back(counts: Counter[str]) -> str:
    """List the words that a ban took back most often."""
    commonest = counts.most_common(_LISTED_PHRASES)
    listed = [words if count == 1 else f"{words} ({count} times)" for words, count in commonest]
    if len(counts) > len(listed):
        listed.append(f"and {len(counts) - len(listed):,} more")
    return f"Taken back: {', '.join(listed)}"


def _about_labels(mass: float) -> str:
    """Say how likely the model was to write any label of a choice, and whether that is bad."""
    chance = f"Left to itself, the model would write one of the labels {amounts.percent(mass)}"
    if mass >= 0.5:
        return f"{chance} of the time."
    return (
        f"{chance} of the time, so this answer is less reliable. List the labels in the prompt, "
        "and ask for the label alone."
    )
