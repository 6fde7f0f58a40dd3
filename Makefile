PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint lowest

demo: .venv/.installed
	$(BIN)/python examples/demo.py

test: .venv/.installed-dev
	$(BIN)/pytest -q -n 2

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# A smoke test on the lowest versions that pyproject.toml allows. PyTorch is left out for its size.
lowest: .venv/.installed-dev
	$(BIN)/uv venv -q --clear --python $(BIN)/python .venv/lowest
	$(BIN)/uv pip install -q --python .venv/lowest --resolution lowest-direct \
		-e ".[plot,dask]" "pytest>=8.3" "pytest-timeout>=2.3.1"
	.venv/lowest/bin/pytest -q .ci/test_lowest.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e .
	touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e ".[dev]"
	touch $@
