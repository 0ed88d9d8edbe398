"""Words that go with a verdict."""

from dial.judges.judges import Judges
from dial_cli.views.spelling import one_line


def judged_by(judges: Judges) -> str:
    """What follows a pass rate that rests on a model's opinion. It is empty for any other."""
    model = judges.options.judge_model
    return f", as judged by {one_line(str(model))}" if model else ""


WHOLE_TEXT = (
    "--gold compares the whole text with a right answer, unless that is a number or JSON. Ask the "
    "model for the answer alone, or pick it out of a sentence with --extract."
)
