PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed

.PHONY: demo up test test-all lint bench constraints

demo: $(READY)
	$(BIN)/nbpipeline demo

up: $(READY)
	$(BIN)/nbpipeline up

test: lint
	$(BIN)/pytest -n 2 --dist loadgroup -m "not services"

# Adds the tests on PostgreSQL, Redis, S3, Celery workers and Chromium.
test-all: lint
	.ci/install-programs
	$(BIN)/pytest -n 2 --dist loadgroup

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-logo
	$(BIN)/mypy

# H2O and Spark need Java, and get an environment of their own.
bench: $(READY)
	$(BIN)/uv pip install --quiet --python $(BIN)/python -c constraints.txt -e ".[bench]"
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python .venv-peers
	$(BIN)/uv pip install --quiet --python .venv-peers --compile-bytecode h2o pyspark numpy pandas
	$(BIN)/python -m benchmarks $(PARTS)

constraints: $(READY)
	$(BIN)/uv pip compile --quiet --universal --all-extras --no-header --no-annotate \
		--python-version 3.14 pyproject.toml -o constraints.txt

# Without bytecode, every Airflow task would take seconds longer to start.
$(READY): pyproject.toml constraints.txt .python-version
	$(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode -c constraints.txt \
		-e ".[celery,dev,postgres,s3,sftp]"
	$(BIN)/python -m compileall -q nbpipeline
	$(BIN)/python -m nbpipeline.warmup
	touch $@
