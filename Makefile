# Every target sets up what it needs in .venv, and rebuilds the extension when its sources change.
PYTHON ?= python3
BIN := .venv/bin
SOURCES := pyproject.toml CMakeLists.txt $(shell find native -type f)
MODELS ?= ../shared/models

.PHONY: lab test test-arm test-arm-all lint race clean

lab: .venv/lab.installed
	$(BIN)/jupyter lab notebooks/01-run-a-model.ipynb --config=notebooks/jupyter_config.json \
		$(if $(filter 0,$(shell id -u)),--allow-root) $(LAB_FLAGS)

test: .venv/dev.installed
	$(BIN)/pytest

test-arm: .venv/dev.installed
	PATH="$(abspath $(BIN)):$$PATH" scripts/test-arm

test-arm-all: .venv/dev.installed
	PATH="$(abspath $(BIN)):$$PATH" scripts/test-arm portable

lint: .venv/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

race: .venv/dev.installed
	PYTHONPATH=tests $(BIN)/python benchmarks/race.py $(MODELS)/*.tflite

clean:
	rm -rf .venv build dist

.venv/%.installed: $(SOURCES) | $(BIN)/pip
	$(BIN)/pip install --editable ".[$*]"
	touch $@

$(BIN)/pip:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet "pip>=23.1"
