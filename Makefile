PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
# The bindings for the card that is present, if any.
GPU := $(if $(wildcard /dev/nvidiactl /dev/dxg),cuda,$(if $(wildcard /dev/kfd),hip))
comma := ,
# The tests start hundreds of processes, and each would compile the source anew.
unexport PYTHONDONTWRITEBYTECODE

PYTEST := $(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist worksteal
FAST_TESTS := tests/core --ignore tests/core/statistics/test_error_rates.py \
	$(addprefix tests/runners/,executor/test_checker.py suite monitors test_failures.py) \
	$(addprefix tests/service/,comparisons/test_comparisons.py history)

.PHONY: demo test test-fast lint

demo: .venv/demo.installed
	$(BIN)/python examples/demo.py

test: .venv/dev.installed
	$(PYTEST)

test-fast: .venv/test.installed
	$(PYTEST) --no-servers $(FAST_TESTS)

lint: .venv/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "holdpace needs Python 3.11 or later: make PYTHON=...")'
	$(PYTHON) -m venv .venv

.venv/demo.installed: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing into .venv. PyTorch is large, so this takes a few minutes."
	$(INSTALL) --editable ".[server,torch$(if $(GPU),$(comma)$(GPU))]"
	touch $@

.venv/test.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable ".[test]"
	touch $@

.venv/dev.installed: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing into .venv. PyTorch is large, so this takes a few minutes."
	$(INSTALL) --editable ".[dev]"
	touch $@
