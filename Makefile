PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
PEERS := $(patsubst benchmarks/requirements-%.txt,%,$(wildcard benchmarks/requirements-*.txt))

.PHONY: demo test lint floors docs benchmarks

demo: .venv/.installed
	$(BIN)/plugfolio demo --out out/demo

test: lint
	$(BIN)/pytest --numprocesses auto --maxprocesses 4

lint: .venv/.installed-for-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

# The main job on the oldest version of each dependency that pyproject.toml allows.
floors: .venv-floors/.installed
	NUMBA_CACHE_DIR=.venv-floors/numba .venv-floors/bin/pytest tests/test_main_job.py

docs: .venv/.installed-for-docs
	$(BIN)/mkdocs build

# The two variables pin OpenBLAS to slower code on some machines.
benchmarks: .venv/.installed-for-tests $(PEERS:%=.venv-%/.installed)
	env -u PYTHONDONTWRITEBYTECODE -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE \
		$(BIN)/python -m benchmarks $(ONLY)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Plugfolio needs Python 3.11 or later. Try: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

.venv/.installed-for-tests: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[lstm,cluster,test]'
	touch $@ .venv/.installed

.venv/.installed-for-docs: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[docs]'
	touch $@ .venv/.installed

.venv-floors/.installed: pyproject.toml
	$(PYTHON) -m venv .venv-floors
	sed -n '/^dependencies/,/^]/s/ *"\(.*\)[>=]=\(.*\)",/\1==\2/p' $< > .venv-floors/floors.txt
	.venv-floors/bin/python -m pip install --quiet --constraint .venv-floors/floors.txt --editable . pytest
	touch $@

# The peers pin other versions of our libraries, so they live in environments of their own.
.venv-%/.installed: benchmarks/requirements-%.txt
	$(PYTHON) -m venv .venv-$*
	.venv-$*/bin/python -m pip install --quiet --requirement $<
	touch $@
