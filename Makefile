# Each target does its own set-up, into .venv/.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --constraints constraints.txt
COMPILE := $(BIN)/python -m compileall -q airflow_provider_megadiff
LOCK := $(BIN)/uv pip compile --quiet --no-header --no-annotate pyproject.toml
export PATH := $(CURDIR)/$(BIN):$(PATH)

# A second environment, with the oldest version of each dependency that pyproject.toml allows.
FLOORS ?= .venv/floors
FLOORS_PYTEST = PATH="$(abspath $(FLOORS))/bin:$$PATH" $(FLOORS)/bin/pytest -n 2 --dist loadgroup
# What the oldest Airflow allows, but does not run with.
FLOORS_CAPS := fastapi<0.137
# The tests that `make test` repeats there. They use every dependency, and should take about a minute.
FLOORS_QUICK := tests/fixtures tests/formats tests/values/json/test_arrow.py \
	tests/stores/files/test_csv.py tests/stores/files/test_json.py tests/stores/files/test_parquet.py tests/formats/avro/test_reading.py \
	tests/jobs/compare/test_rows.py tests/pipeline/steps/test_cast.py tests/pipeline/steps/test_derive.py \
	tests/jobs/compact/test_compact.py tests/crypto/test_codecs.py tests/dil/test_translation.py tests/cli/test_commands.py \
	tests/stores/sql/postgres/test_types.py tests/stores/sql/jdbc/test_types.py tests/stores/dynamodb/test_items.py \
	tests/operators/test_operators.py tests/ui/test_report_route.py tests/engines/spark/test_frame_types.py

.PHONY: demo test test-fast test-floors test-floors-quick lint airflow bench servers pins

demo: .venv/.core
	$(BIN)/python scripts/demo.py

test: lint servers
	$(BIN)/pytest -n 2 --dist loadgroup
	$(MAKE) test-floors-quick

test-fast: .venv/.dev
	$(BIN)/pytest -n 2 --dist loadgroup -m "not server and not slow" $(ARGS)

test-floors: servers $(FLOORS)/.installed
	$(FLOORS_PYTEST) $(ARGS)

test-floors-quick: servers $(FLOORS)/.installed
	$(FLOORS_PYTEST) $(FLOORS_QUICK)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

airflow: .venv/.dev
	sh scripts/install-servers.sh postgresql
	$(BIN)/python scripts/local_airflow.py $(ARGS)

bench: servers
	$(COMPILE)
	$(BIN)/python -m benchmarks $(ARGS)

servers: .venv/.dev
	sh scripts/install-servers.sh

pins: $(BIN)/uv
	$(LOCK) --extra dev --output-file constraints.txt
	$(LOCK) --resolution lowest-direct --no-deps --extra delta --extra excel --extra iceberg --extra jdbc --extra mysql --extra s3 --extra spark --upgrade --output-file .venv/floors.txt
	echo '$(FLOORS_CAPS)' | $(LOCK) --extra dev --constraints - --constraints .venv/floors.txt --output-file constraints-floors.txt

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt uv

.venv/.core: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable .
	$(COMPILE)
	touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable '.[dev]'
	$(COMPILE)
	touch $@ .venv/.core

# The tests look in their own environment for servers that came from conda-forge.
$(FLOORS)/.installed: pyproject.toml constraints-floors.txt | $(BIN)/uv
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python $(FLOORS)
	$(BIN)/uv pip install --quiet --python $(FLOORS)/bin/python --constraints constraints-floors.txt --editable '.[dev]'
	ln -sfn $(CURDIR)/.venv/servers $(FLOORS)/servers
	touch $@
