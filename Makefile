PYTHON ?= python3
BIN := .venv/bin

.PHONY: figures test validate lint docs bench

figures: .venv/test.installed
	$(BIN)/spectralflow reproduce --out figures

test: .venv/test.installed
	$(BIN)/pytest -n 2 --dist worksteal

validate: .venv/test.installed
	$(BIN)/spectralflow validate --out studies

lint: .venv/lint.installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: .venv/docs.installed
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build --strict

# These two variables would hold the rivals' BLAS to an old, slow kernel.
bench: .venv/bench.installed
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python benchmarks/run.py $(NAMES)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/%.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
