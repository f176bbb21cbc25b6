# Everything here needs only Python 3.11 or later, and make.
PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt

.PHONY: demo test quick check bench bench-all

demo: .venv/installed
	$(BIN)/tausweep demo

test: .venv/installed-dev
	$(BIN)/pytest --numprocesses 3 --dist loadgroup $(TEST_FLAGS)

# The core and its fastest tests, for use while you work.
quick: .venv/installed-dev
	$(BIN)/pytest --numprocesses 2 tests/test_formats.py tests/test_public_api.py \
		$(addprefix tests/engine/,world episode plan models analysis tasks/test_task_files.py \
		check/test_check.py triage/test_classify.py report/test_report.py store/test_journal.py \
		runner/test_batch.py runner/test_money.py) \
		-k 'not (llama_server or limiter or significance or sequential or pass_k)'

check: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed
	$(BIN)/python benchmarks/side_by_side.py --chart docs/images/cpu.svg

bench-all: bench
	for name in world limits streams editions banking report_scale scale nights own_agents; do $(BIN)/python benchmarks/$$name.py || exit; done

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP) --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(PIP) --editable '.[ray,dev]'
	touch $@
