PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
LOWEST := .venv-lowest
PYTEST := pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

# Otherwise every process that a test starts would compile torch again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: test test-cuda test-lowest lint demo results

# Most tests expect a CPU's exact repeats.
test test-lowest: export CUDA_VISIBLE_DEVICES :=

test: $(VENV)/.installed
	$(BIN)/$(PYTEST)

test-cuda: $(VENV)/.installed
	$(BIN)/pytest tests/cuda

# The tests again, with each dependency at the lowest version that pyproject.toml allows.
test-lowest:
	$(PYTHON) -m venv $(LOWEST)
	grep -oE '[a-z0-9_-]+>=[0-9.]+' pyproject.toml | sed 's/>=/==/' > $(LOWEST)/constraints.txt
	$(LOWEST)/bin/pip install --quiet --constraint $(LOWEST)/constraints.txt --editable '.[dev]'
	$(LOWEST)/bin/$(PYTEST)

lint: $(VENV)/.installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports --no-logo
	$(BIN)/mypy

demo: $(VENV)/.installed
	$(BIN)/iterdec train pcfg/productivity --out runs/demo --overwrite
	$(BIN)/iterdec eval runs/demo
	$(BIN)/iterdec trace runs/demo "prepend reverse echo A1 B2 , swap_first_last repeat copy J4 A9 N7"

results: $(VENV)/.installed
	$(BIN)/python results/settings_page.py
	$(BIN)/python results/update.py

$(VENV)/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable '.[dev]'
	touch $@
