"""One run: its text, tinted by surprise, beside its table."""

from rich.console import Group
from rich.segment import Segment
from rich.text import Text

from dial.engine.run import Step
from dial.request.request import Request
from dial_cli.views import amounts, endings, knobs
from dial_cli.views.lines import ACCENT, DIM, THOUGHT, Flow, Line, as_block, beside, phrases, tint
from dial_cli.views.surprises import Surprise, surprises
from dial_cli.views.table import FRAME_ROWS, table_lines

_SIDE_BY_SIDE = 76
_STACKED_ROWS = 6


def table_width(width: int) -> int:
    return min(width, 54) if width < _SIDE_BY_SIDE else min(54, max(44, width * 2 // 5))


def panes(width: int, height: int, candidates: int) -> tuple[int, int, int]:
    """The text's width and rows, and how many candidates fit."""
    if width >= _SIDE_BY_SIDE:
        return width - table_width(width) - 3, height, max(1, min(candidates, height - FRAME_ROWS))
    most = max(1, min(candidates, height * 2 // 3 - FRAME_ROWS))
    return width, max(1, height - most - FRAME_ROWS), most


def arrange(text: list[Line], table: list[Line], width: int) -> list[Line]:
    """Side by side, or stacked on a narrow terminal."""
    if width < _SIDE_BY_SIDE:
        return [*text, *table]
    return beside([(text, width - table_width(width) - 3), (table, table_width(width))])


class RunView:
    def __init__(self, request: Request, candidates: int) -> None:
        self._request, self._candidates = request, candidates
        self._flow = Flow()
        self._started = self._latest = 0.0
        self._thinking = False
        self._tokens: list[Surprise] = []
        self.step: Step | None = None
        self.outgrown = False
        """Whether the text has become taller than the table beside it."""

    def add(self, step: Step, now: float) -> None:
        self._flow.add(step.reasoning, THOUGHT)
        if step.text and self._thinking:
            self._flow.add("\n", THOUGHT)
        self._thinking = (self._thinking or bool(step.reasoning)) and not step.text
        self._flow.add(step.text, tint(step.surprise))
        self._latest = now
        self._started = self._started or self._latest
        self.step = step
        if step.table and step.id != (usual := step.table.favourite).id:
            self._tokens.append(
                Surprise(step.position + 1, step.piece, step.surprise, usual.piece, usual.p_model)
            )

    def frame(self, width: int, height: int) -> list[Line]:
        table = self.step and self.step.table
        if not table:
            return phrases([*self._replay(), "reading the prompt…"], width)
        now = [f"{table.kept:,} kept", f"{table.entropy:.1f} bits", *self._speed()]
        status = phrases([*self._replay(), *now], width)[:2]
        text_width, rows, most = panes(width, height - len(status), self._candidates)
        text = self._flow.lines(text_width - 1, rows)
        text[-1] = [*text[-1], Segment("▌", ACCENT)]
        usual = most + FRAME_ROWS if text_width < width else _STACKED_ROWS
        self.outgrown |= len(text) >= min(rows, usual + 1)
        lines = table_lines(table, self._request.sampler, table_width(width), most)
        return [*arrange(text, lines, width), *status]

    def text(self) -> Text:
        text = Text.assemble(*self._flow.spans)
        text.remove_suffix("\n")
        return text

    def summary(self) -> list[str]:
        step = self.step
        result = step and step.result
        ending = endings.of(result) if result else "interrupted"
        tokens = amounts.count(step.position + 1 if step else 0, "token")
        mass = result.choices_mass if result else None
        labels = (
            [] if mass is None else [f"the labels held {amounts.percent(mass)} of the model's odds"]
        )
        return [*self._replay(), tokens, *self._speed(), ending, *labels]

    def afterword(self) -> Group:
        """What is left to look at when the run has ended."""
        tables = list(surprises(self._tokens))
        return Group(Text("The most surprising tokens:", DIM), *tables) if tables else Group()

    def page(self, width: int) -> Group:
        return Group(self.text(), as_block(phrases(self.summary(), width)), self.afterword())

    def _replay(self) -> list[str]:
        return [knobs.replay(self._request)]

    def _speed(self) -> list[str]:
        seconds = self._latest - self._started
        return [f"{self.step.position / seconds:.0f} tok/s"] if self.step and seconds else []
