PYTHON ?= python3
BIN := .venv/bin
INSTALL := pip install --quiet --no-compile
BUILT_FROM := pyproject.toml hatch_build.py $(wildcard $(addprefix src/himae/,engine/*.py engine/*/*.[ch] engine/kernel/*.py monitor/c/*))
FLOOR_TESTS := tests/reading/test_formats.py tests/test_cli.py tests/models/test_hub.py \
	tests/export/test_graphs.py::test_onnx_takes_any_batch_of_raw_windows

# A module is compiled when it is first imported, and only once.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint unit docs floors package wheels picture

demo: .venv/installed
	$(BIN)/himae demo

test: lint unit

lint: .venv/developing
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

unit: .venv/developing
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --dist loadfile

docs: .venv/developing
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build --quiet

# The oldest releases that pyproject.toml allows, laid over the development environment. Only the old dateutil needs six.
floors: .venv/developing
	rm -rf build/floors
	$(BIN)/$(INSTALL) --no-deps --target build/floors six $$($(BIN)/python .ci/floors.py train export lab hub)
	PYTHONPATH=$(CURDIR)/build/floors PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 $(BIN)/pytest -W ignore --quiet $(FLOOR_TESTS)

# The wheel is built from the sdist, so a file that the sdist lacks is noticed too.
package:
	rm -rf build/package dist
	$(PYTHON) -m venv build/package
	build/package/bin/$(INSTALL) build
	build/package/bin/python -m build
	build/package/bin/$(INSTALL) dist/*.whl
	cd build/package && bin/himae demo

wheels: .venv/developing
	$(BIN)/python hatch_build.py

picture: demo
	chromium --headless --no-sandbox --disable-background-networking --disable-gpu --hide-scrollbars \
		--window-size=1100,910 --screenshot=docs/report.png himae-demo/report.html

.venv/installed: $(BUILT_FROM)
	$(PYTHON) -m venv .venv
	$(BIN)/$(INSTALL) --editable .
	touch $@

# PyTorch, and the ExecuTorch that accepts it, are pinned for development only.
.venv/developing: $(BUILT_FROM)
	$(PYTHON) -m venv .venv
	$(BIN)/$(INSTALL) torch==2.13.0 "executorch==1.4.*" --editable ".[dev]"
	touch $@ .venv/installed
