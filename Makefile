PYTHON ?= python3
BIN := .venv/bin

.PHONY: book html notebooks test lint install

book: install ## execute every chapter and build _build/html
	$(BIN)/noisebound book

html: install ## render the committed chapters; trains nothing
	$(BIN)/noisebound html

notebooks: install ## regenerate notebooks/ from nbsrc/
	$(BIN)/noisebound notebooks

test: install
	$(BIN)/pytest

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --editable ".[book,dev]"
	touch $@
