"""What other people's machines need, tried with stand-ins for what this one lacks."""

import shutil
import sys

import pytest

from dial import InputError, Model
from dial.judges import check, windows_command
from dial.llama import weights
from dial.llama.native import lib
from harness import ROOT, run

WATCHED = """
import sys
from dial import Model
from dial.llama.native import lib
for name in ("llama_free", "llama_model_free"):
    def watched(pointer, name=name, real=getattr(lib, name)):
        print(name)
        real(pointer)
    setattr(lib, name, watched)
model = Model.load(sys.argv[1])
"""


@pytest.mark.parametrize(
    ("script", "printed"),
    [
        ("list(model.generate('go')); print('end')", "end llama_free llama_model_free"),
        ("list(model.generate('go')); model.close()", "llama_free llama_model_free"),
        (
            "import gc; steps = model.generate('go', temp=0); del model; gc.collect();"
            "text = list(steps)[0].text; del steps; gc.collect(); print(text)",
            "llama_free llama_model_free heads",
        ),
        (
            "import threading; begun = threading.Event()\n"
            "def work(): list(model.generate('go')); begun.set(); threading.Event().wait()\n"
            "threading.Thread(target=work, daemon=True).start(); begun.wait()",
            "",  # that thread could still be decoding
        ),
    ],
)
def test_a_model_is_freed_once_even_if_it_is_never_closed(coin, script, printed):
    done = run([sys.executable, "-c", WATCHED + script, coin])
    assert (done.code, done.stderr, done.stdout.split()) == (0, "", printed.split())


@pytest.fixture
def make(tmp_path):
    """Run make on a copy of the Makefile, with stand-ins of these versions for Python."""
    shutil.copy(ROOT / "Makefile", tmp_path)
    (tmp_path / "bin").mkdir()

    def run_make(versions, *words, **environment):
        for name, version in versions.items():
            (tmp_path / "bin" / name).write_text(
                f"#!{sys.executable}\n"
                "import os, sys\n"
                f"sys.version_info = {version}\n"
                "if sys.argv[1] == '-c': exec(sys.argv[2])\n"
                f"else: os.mkdir(sys.argv[-1]); print('made by {name}')\n"
            )
            (tmp_path / "bin" / name).chmod(0o755)
        environment |= {"PATH": tmp_path / "bin", "MAKEFLAGS": ""}
        return run([shutil.which("make"), "-s", *words], env=environment, cwd=tmp_path)

    return run_make


def test_make_finds_a_python_that_is_new_enough(make):
    done = make({"python3": (3, 9), "python3.12": (3, 12)}, ".venv/bin/python")
    assert (done.code, done.stdout) == (0, "made by python3.12\n")


def test_make_says_so_before_it_makes_anything_if_there_is_none(make, tmp_path):
    done = make({"python3": (3, 9)}, ".venv/bin/python")
    assert done.code
    assert "Python 3.11 or later" in done.stderr
    assert not (tmp_path / ".venv").exists()


def test_make_compiles_native_code_unless_told_otherwise(make, tmp_path):
    (tmp_path / "show.mk").write_text('show:\n\t@echo "$$CMAKE_ARGS";\n')
    words = ["-f", "Makefile", "-f", "show.mk", "show"]
    done = make({}, *words, SOURCE_DATE_EPOCH=1, CMAKE_ARGS="-DMINE=1")
    assert done.stdout.split()[0] == "-DGGML_NATIVE=ON"
    assert done.stdout.split()[-1] == "-DMINE=1"  # the last one wins


@pytest.mark.skipif(not weights._cpu_has("avx2") or sys.platform != "linux", reason="needs AVX2")
def test_a_build_that_wastes_avx2_is_mentioned(coin, monkeypatch):
    monkeypatch.setattr(lib, "llama_print_system_info", lambda: b"CPU : LLAMAFILE = 1 |")
    with Model.load(coin) as model:
        (note,) = model.engine.notes
    assert "GGML_NATIVE=ON" in note


@pytest.mark.parametrize(
    ("command", "missing"),
    [
        ("nosuch --flag", True),
        ('"no such.exe" x', True),
        ("grader x", False),
        ("grader/i x", False),
        ('@"my check.py" | more', False),
        ("ECHO. && exit 1", False),
        ("%GRADER% x", False),
    ],
)
def test_what_cmd_exe_would_find(tmp_path, command, missing):
    for name in ("grader.BAT", "my check.py"):
        (tmp_path / name).touch()
    assert windows_command.is_missing(command, {"PATH": str(tmp_path)}) == missing


def test_a_missing_check_is_an_error_on_windows_too(coin, monkeypatch):
    monkeypatch.setattr(check, "_IS_WINDOWS", True)
    monkeypatch.setattr(check.Check, "_call", lambda *_: 1)  # as cmd.exe exits, found or not
    with Model.load(coin) as model:
        (failed,) = model.batch(["go"], check=f'"{sys.executable}" grade.py')
        assert failed.passed is False
        with pytest.raises(InputError, match="was not found"):
            list(model.batch(["go"], check="nosuch"))
