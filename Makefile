PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed
LINKS := .venv/links

.PHONY: setup run test lint

setup: $(READY)

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

run: $(READY)
	$(BIN)/python experiments/optimize.py

test: $(READY)
	$(BIN)/python -m pytest

# mypy and import-linter cannot follow pyproject's folder mapping, so they read a tree of links
# in the shape of the installed package.
lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf $(LINKS) && mkdir -p $(LINKS)/unstick
	ln -s "$(CURDIR)"/unstick/* $(LINKS)/unstick/
	for folder in experiments tracking optimizers programs; do \
		ln -s "$(CURDIR)/$$folder" $(LINKS)/unstick/; done
	cd $(LINKS) && ../bin/mypy --config-file ../../pyproject.toml --cache-dir ../mypy -p unstick
	cd $(LINKS) && ../bin/lint-imports --config ../../pyproject.toml --no-cache
