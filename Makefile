PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test

demo: .venv/installed
	$(BIN)/himae demo

test: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest

# PyTorch, and the ExecuTorch that accepts it, are pinned for development only.
.venv/installed: pyproject.toml $(wildcard src/himae/engine/*.py)
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet torch==2.13.0 "executorch==1.4.*"
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
