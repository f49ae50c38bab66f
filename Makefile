PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
OLDEST ?= $(VENV)-oldest
QUICK_TESTS = tests/formula tests/data tests/test_targets.py tests/test_reference.py tests/test_docs.py

.PHONY: demo test test-oldest docs benchmark-tools clean

demo: $(VENV)/.with-plot
	$(BIN)/python -m npiv_bilinear

# The tests' matrices are small, and BLAS threads only slow them.
test: $(VENV)/.with-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -q

# The quick tests, with every dependency at the lower bound that setup.cfg gives it.
test-oldest: $(OLDEST)/.installed
	OMP_NUM_THREADS=1 $(OLDEST)/bin/python -m pytest -q $(QUICK_TESTS) -k "not loses_a_worker"

$(OLDEST)/.installed: setup.cfg pyproject.toml
	$(PYTHON) -m venv --clear $(OLDEST)
	sed -nE 's/^ +([a-z-]+)(\[.*\])?>=([0-9.]+).*/\1==\3/p' setup.cfg > $(OLDEST)/bounds.txt
	$(OLDEST)/bin/python -m pip install --quiet --no-compile --constraint $(OLDEST)/bounds.txt --editable ".[test]"
	touch $@

docs: $(VENV)/.with-docs
	OMP_NUM_THREADS=1 PATH="$(abspath $(BIN)):$$PATH" $(BIN)/sphinx-build -W --keep-going -q docs docs/_build/html

benchmark-tools: $(VENV)/.with-benchmark

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.with-%: setup.cfg pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@

clean:
	rm -rf $(VENV) $(OLDEST) build dist docs/_build
