PYTHON ?= python3
VENV ?= .venv
PORT ?= 9092
ARGS ?=

LOWEST_TESTS := $(addprefix tests/,api config core decode files kafka web/test_server.py daemon/test_order.py)
QUICK_TESTS := $(addprefix tests/,api check config core decode files notify problems sequence shape store test_layout.py) \
	$(addprefix --ignore=tests/,config/test_node_exporter.py decode/test_mutations.py notify/test_properties.py) \
	$(addprefix --ignore=tests/,problems/test_causes.py problems/test_stops.py shape/test_signals.py)
# A file's tests stay on one worker and in order, so that they share their fixtures.
BY_FILE := --dist loadfile --no-loadscope-reorder
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile
# Compiling every dependency would double the wait for the demo, so Python caches what it imports instead.
export PYTHONDONTWRITEBYTECODE =

.PHONY: help demo test quick lowest lint broker bench train system constraints

help: ## List the targets. ARGS="..." goes to the command that a target runs.
	@awk -F ':.*## ' '/^[a-z]+:.*## / {printf "make %-12s %s\n", $$1, $$2}' Makefile

demo: $(VENV)/.runtime ## Run the monitor on a built-in fleet; needs no broker.
	@$(BIN)/monitor demo $(ARGS)

test: system $(VENV)/.dev ## Set up all that the tests need, and run them.
	$(BIN)/python -m pytest -n auto $(BY_FILE) $(ARGS)

quick: $(VENV)/.dev ## Run the fast tests, which start no server.
	@.ci/system-packages openssl
	$(BIN)/python -m pytest -n logical $(BY_FILE) -m "not server" $(QUICK_TESTS) $(ARGS)

lowest: system ## Run the tests of each library's use against its lowest allowed version.
	$(PYTHON) -m venv --clear build/lowest
	sed -n '/^dependencies/,/^]/s/^ *"\([^">]*\)>=\([^",]*\).*/\1==\2/p' pyproject.toml > build/lowest/floors.txt
	build/lowest/bin/python -m pip install --quiet --no-compile --constraint build/lowest/floors.txt --editable '.[dev]'
	NUMBA_CACHE_DIR=build/lowest/kernels build/lowest/bin/python -m pytest $(LOWEST_TESTS) $(ARGS)

lint: $(VENV)/.dev ## Check style and types.
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

broker: $(VENV)/.runtime ## Run Apache Kafka on 127.0.0.1:PORT (9092) in the foreground.
	@.ci/system-packages java mvn openssl
	@exec $(BIN)/python -m tests.support.kafka --port $(PORT) $(ARGS)

bench: $(VENV)/.dev ## Measure speed beside the peers; ARGS="--quick" or ARGS="replay" for less.
	@.ci/system-packages java javac mvn
	$(BIN)/python -m benchmarks $(ARGS)

train: $(VENV)/.dev ## Rebuild the combiners' weights; ARGS names the labelled folders.
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m benchmarks.training series $(ARGS)
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m benchmarks.training groups $(ARGS)

system: ## Install the programs that the tests start, or name those that are missing.
	@.ci/system-packages java mvn openssl git prometheus promtool victoria-metrics alertmanager chromium

constraints: ## Pin the newest versions that pyproject.toml allows.
	$(PYTHON) -m venv --clear build/constraints
	build/constraints/bin/python -m pip install --quiet --no-compile --editable '.[dev]'
	echo '# The versions that the tests run against. `make constraints` rewrites this file.' > constraints.txt
	build/constraints/bin/python -m pip freeze --exclude-editable >> constraints.txt
	rm -r build/constraints

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed; name one with PYTHON=python3.12")'
	@PYTHON=$(PYTHON) .ci/system-packages venv
	$(PYTHON) -m venv $(VENV)

$(VENV)/.runtime: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --constraint constraints.txt --editable .
	@touch $@

$(VENV)/.dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --constraint constraints.txt --editable '.[dev]'
	@touch $@ $(VENV)/.runtime
