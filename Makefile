PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint schema bench

demo: .venv/installed
	$(BIN)/zoo train specs/quick/ddpm.json --out runs/demo
	$(BIN)/zoo sample runs/demo -n 32 --trajectory

test: .venv/installed
	$(BIN)/pytest -n 2

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

schema: .venv/installed
	$(BIN)/zoo schema > specs/schema.json
	$(BIN)/zoo schema study > specs/studies/schema.json
	$(BIN)/zoo reference > docs/reference.md

bench: .venv/installed
	$(BIN)/pip install --quiet -e ".[bench]"
	$(BIN)/python -m benchmarks.speed $(PARTS)

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -e ".[dev]"
	touch $@
