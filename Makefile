# Ray and GEPA have no build for a later Python than .python-version has.
PYTHON ?= $(firstword $(shell command -v python$(shell cat .python-version)) python3)
BIN := .venv/bin
READY := .venv/.installed
READY_TO_DEVELOP := .venv/.installed-dev
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
PYTEST := $(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist worksteal

.PHONY: setup run test test-slow lint bench

setup: $(READY)

$(BIN)/python:
	$(PYTHON) -m venv .venv

$(READY): pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

$(READY_TO_DEVELOP): pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[dev]'
	touch $@ $(READY)

run: $(READY)
	$(BIN)/python experiments/optimize.py

test: $(READY_TO_DEVELOP)
	$(PYTEST) -m 'not slow'

test-slow: $(READY_TO_DEVELOP)
	$(PYTEST) -m slow

bench: $(READY)
	$(INSTALL) '.[bench]'
	$(BIN)/python benchmarks/speed/run.py $(PARTS)

lint: $(READY_TO_DEVELOP)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p unstick
	$(BIN)/lint-imports --no-cache
