PYTHON ?= python3
BIN = .venv/bin
INSTALL = $(BIN)/pip install --quiet --disable-pip-version-check --no-compile
PYTEST = OMP_NUM_THREADS=1 $(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadfile
# Compiling every installed module takes minutes, so Python caches only those that are used.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test test-slow test-oldest lint benchmark notebooks

run: .venv/ready
	$(BIN)/queuesim run two_queues

test: .venv/ready-dev
	$(PYTEST) -m "not slow"

test-slow: .venv/ready-dev
	$(PYTEST) -m slow

# The quick tests, with every library at the lower bound that setup.cfg gives it.
test-oldest:
	$(PYTHON) -m venv .venv-oldest
	.venv-oldest/bin/pip install --quiet --editable . grimp hypothesis jsonschema nbclient pytest \
		$$(sed -nE 's/^    ([^ ]+)>=([0-9.]+).*/\1==\2/p' setup.cfg)
	OMP_NUM_THREADS=1 .venv-oldest/bin/pytest -q -m "not slow"

lint: .venv/ready-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports --no-logo

benchmark: .venv/ready-benchmarks
	$(BIN)/python benchmarks $(ONLY)

notebooks: .venv/ready-dev
	PATH="$(abspath $(BIN)):$$PATH" jupyter-execute --inplace analysis/notebooks/*.ipynb

.venv/ready: setup.cfg
	@$(PYTHON) -c "import sys; sys.exit('queuesim needs Python 3.11 or later' if sys.version_info < (3, 11) else 0)"
	$(PYTHON) -m venv .venv
	$(INSTALL) --editable .
	touch $@

.venv/ready-%: .venv/ready
	$(INSTALL) --editable ".[$*]"
	touch $@
