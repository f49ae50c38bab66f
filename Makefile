PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test docs benchmark-tools clean

demo: $(VENV)/.with-plot
	$(BIN)/python -m npiv_bilinear

# The tests' matrices are small, and BLAS threads only slow them.
test: $(VENV)/.with-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -q

docs: $(VENV)/.with-docs
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/sphinx-build -W --keep-going -q docs docs/_build/html

benchmark-tools: $(VENV)/.with-benchmark

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.with-%: setup.cfg pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@

clean:
	rm -rf $(VENV) build dist docs/_build
