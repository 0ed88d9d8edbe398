PYTHON ?= python3
BIN := .venv/bin

# dial uses neither llama.cpp's vision library nor its `common` one, so they are not compiled.
export CMAKE_ARGS := -DLLAVA_BUILD=OFF "-DCMAKE_PROJECT_llama.cpp_INCLUDE=$(CURDIR)/llama.cmake" $(CMAKE_ARGS)

.PHONY: demo test lint docs

demo: .venv/.installed
	$(BIN)/dial generate --temp 0.7 --top-p 0.9

test: .venv/.installed-dev
	$(BIN)/pytest

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	$(BIN)/python .ci/circles.py

docs: .venv/.installed-dev
	$(BIN)/python docs/regenerate.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml models.txt | $(BIN)/python
	@echo "Installing. The first time, this compiles llama.cpp, which takes some minutes."
	$(BIN)/python -m pip install --quiet -e .
	@touch $@

.venv/.installed-dev: .venv/.installed
	$(BIN)/python -m pip install --quiet -e '.[dev]'
	@touch $@
