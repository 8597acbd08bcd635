PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed
READY_TO_DEVELOP := .venv/.installed-dev
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
LINKS := .venv/links

.PHONY: setup run test lint bench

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
	$(BIN)/python -m pytest

bench: $(READY)
	$(INSTALL) '.[bench]'
	$(BIN)/python benchmarks/speed/run.py $(PARTS)

# mypy and import-linter cannot follow pyproject's folder mapping, so they read a tree of links
# in the shape of the installed package.
lint: $(READY_TO_DEVELOP)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf $(LINKS) && mkdir -p $(LINKS)/unstick
	ln -s "$(CURDIR)"/unstick/* $(LINKS)/unstick/
	for folder in experiments tracking optimizers programs; do \
		ln -s "$(CURDIR)/$$folder" $(LINKS)/unstick/; done
	cd $(LINKS) && ../bin/mypy --config-file ../../pyproject.toml --cache-dir ../mypy -p unstick
	cd $(LINKS) && ../bin/lint-imports ../../pyproject.toml --no-cache
