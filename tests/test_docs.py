"""The docs' examples run, on the small model, and the reference is current."""

import re
import sys

import pytest

from harness import ROOT, run

sys.path.append(str(ROOT / "docs"))
import regenerate

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    for kind, body in re.findall(r"```(sh|console|python)\n(.*?)```", page.read_text(), re.DOTALL):
        if kind == "console":
            body = regenerate.TRANSCRIPT.match(f"```console\n{body}```")[1]
        yield kind, body


@pytest.mark.parametrize("page", [p for p in PAGES if any(examples(p))], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, real_path):
    for kind, body in examples(page):
        if kind == "python":
            done = run([sys.executable, "-c", body])
            assert (done.code, done.stderr) == (0, "")
        else:
            assert regenerate.run(body, tmp_path, DIAL_MODEL=str(real_path))


def test_the_reference_is_current():
    assert (ROOT / "docs/reference.md").read_text() == regenerate.reference(), "run `make docs`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
