# The first of these that is new enough makes the environment. `make PYTHON=...` names another.
PYTHON ?= python3 python3.14 python3.13 python3.12 python3.11
SERVES := -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null
BIN := .venv/bin

# dial uses neither llama.cpp's vision library nor its `common` one, so they are not compiled.
# Without GGML_NATIVE, ggml would turn off AVX2 wherever SOURCE_DATE_EPOCH is set.
export CMAKE_ARGS := -DGGML_NATIVE=ON -DLLAVA_BUILD=OFF "-DCMAKE_PROJECT_llama.cpp_INCLUDE=$(CURDIR)/llama.cmake" $(CMAKE_ARGS)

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
	@for python in $(PYTHON); do \
	    if "$$python" $(SERVES); then exec "$$python" -m venv .venv; fi; \
	done; \
	echo "dial needs Python 3.11 or later, with its venv module, and found none among: $(PYTHON)." >&2; \
	echo "Install one, or name it: make PYTHON=/path/to/python" >&2; \
	exit 1

.venv/.installed: pyproject.toml models.txt | $(BIN)/python
	@$(BIN)/python -c 'import sys; sys.version_info >= (3, 11) or sys.exit(".venv has a Python before 3.11. Delete .venv, and run make again.")'
	@echo "Installing. The first time, this compiles llama.cpp, which takes some minutes."
	$(BIN)/python -m pip install --quiet -e .
	@touch $@

.venv/.installed-dev: .venv/.installed
	$(BIN)/python -m pip install --quiet -e '.[dev]'
	@touch $@
