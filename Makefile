# Everything here needs only Python 3.11 or later, and make.
PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt

.PHONY: demo test check bench bench-all

demo: .venv/installed
	$(BIN)/tausweep demo

test: .venv/installed-dev
	$(BIN)/pytest --numprocesses 3 --dist loadgroup

check: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed
	$(BIN)/python benchmarks/side_by_side.py --chart docs/images/cpu.svg

bench-all: bench
	for name in world limits editions banking report_scale scale; do $(BIN)/python benchmarks/$$name.py || exit; done

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP) --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(PIP) --editable '.[ray,dev]'
	touch $@
