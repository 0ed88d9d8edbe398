"""The docs' examples run, their transcripts are true, and the reference is current.

A transcript of the small model is compared with what it prints here. Any other must be introduced
as one machine's, and is run on the small model, where its first or last line must begin alike.
"""

import re
import shutil
import sys

import pytest

from harness import ROOT, run

sys.path.append(str(ROOT / "docs"))
import regenerate

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"([^`]{0,60})```(sh|console|python)\n(.*?)```", re.DOTALL)
NUMBER = re.compile(r"\d+(?:\.\d+)?(?:e-?\d+)?")


def form(text):
    """The words, without what another CPU's rounding may change."""
    return NUMBER.sub("#", re.sub("[▏▎▍▌▋▊▉█]", "", text)).split()


def opening(text, line):
    return form(text.splitlines()[line])[:2]


def numbers(text):
    return [float(each) for each in NUMBER.findall(re.sub(r'"seconds": [\d.]+', "", text))]


def assert_true(shown, printed):
    assert form(shown) == form(printed)
    for claimed, real in zip(numbers(shown), numbers(printed), strict=True):
        assert claimed == pytest.approx(real, rel=0.25, abs=0.05)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if BLOCK.search(p.read_text())], ids=lambda page: page.name
)
def test_examples_run_and_transcripts_are_true(page, tmp_path, real_path):
    shutil.copytree(ROOT / "examples", tmp_path, dirs_exist_ok=True)
    for lead, kind, body in BLOCK.findall(page.read_text()):
        if kind == "python":
            done = run([sys.executable, "-c", body], cwd=tmp_path)
            assert (done.code, done.stderr) == (0, "")
        elif kind == "sh":
            assert regenerate.run(body, tmp_path, DIAL_MODEL=str(real_path))
        else:
            command, shown = regenerate.TRANSCRIPT.match(f"```console\n{body}```").groups()
            printed = regenerate.run(command, tmp_path, DIAL_MODEL=str(real_path))
            if "smollm2-135m" in command:
                assert_true(shown, printed)
            else:
                assert "one machine" in " ".join(lead.split()), command
                assert opening(shown, 0) == opening(printed, 0) or opening(shown, -1) == opening(
                    printed, -1
                )


@pytest.mark.parametrize("shown", ["Paris 60.0% █", "Lyon 91.0% █", "Paris 91.0% █\nLyon 2%"])
def test_a_false_transcript_is_caught(shown):
    assert_true("Paris 90.2% ██", "Paris   91.0% █")
    with pytest.raises(AssertionError):
        assert_true(shown, "Paris   91.0% █")


def test_the_reference_is_current():
    assert (ROOT / "docs/reference.md").read_text() == regenerate.reference(), "run `make docs`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]
