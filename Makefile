PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test package picture

demo: .venv/installed
	$(BIN)/himae demo

test: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest

# The wheel is built from the sdist, so a file that the sdist lacks is noticed too.
package:
	rm -rf build/package dist
	$(PYTHON) -m venv build/package
	build/package/bin/pip install --quiet build
	build/package/bin/python -m build
	build/package/bin/pip install --quiet dist/*.whl
	cd build/package && bin/himae demo

picture: .venv/installed
	$(BIN)/himae demo
	chromium --headless --no-sandbox --disable-background-networking --hide-scrollbars \
		--window-size=1100,760 --screenshot=docs/report.png himae-demo/report.html

# PyTorch, and the ExecuTorch that accepts it, are pinned for development only.
.venv/installed: pyproject.toml $(wildcard $(addprefix src/himae/engine/,*.py *.c kernel/*.py))
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet torch==2.13.0 "executorch==1.4.*"
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
