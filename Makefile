# Every target sets up what it needs in .venv, and rebuilds the extension when its sources change.
PYTHON ?= python3
BIN := .venv/bin
SOURCES := pyproject.toml CMakeLists.txt $(shell find native -type f)
MODELS ?= ../shared/models
FUZZ_CASES ?= 20000
RANDOM_FILES ?= 5000

.PHONY: lab docs test test-course test-wheel test-firefox test-arm test-arm-all test-avx512 test-sanitizers test-ends compile-macos
.PHONY: fuzz fuzz-damaged fuzz-random lint clean
.PHONY: engines race race-sizes cliffs limits profiler roofline widgets screenshots neon-model

lab: .venv/lab.installed
	$(BIN)/armnb lab --folder notebooks $(LAB_FLAGS)

test: .venv/dev.installed
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile --nbval tests notebooks

test-course: .venv/dev.installed
	$(BIN)/pytest tests/course/whole_course.py -k "$(COURSE_TESTS)"

test-wheel:
	PYTHON=$(PYTHON) scripts/test-wheel

docs: .venv/dev.installed
	$(BIN)/mkdocs build

test-firefox: .venv/dev.installed
	ARMNB_BROWSER=firefox-esr $(BIN)/pytest tests/widgets/test_in_jupyterlab.py tests/widgets/test_records.py

test-arm: .venv/dev.installed
	PATH="$(abspath $(BIN)):$$PATH" scripts/test-arm

test-arm-all: .venv/dev.installed
	PATH="$(abspath $(BIN)):$$PATH" scripts/test-arm portable

test-avx512: .venv/dev.installed
	PATH="$(abspath $(BIN)):$$PATH" scripts/test-avx512

test-sanitizers: .venv/dev.installed
	PATH="$(abspath $(BIN)):$$PATH" scripts/test-sanitizers

test-ends: .venv/dev.installed .venv/tools.ready
	PATH="$(abspath $(BIN)):$$PATH" scripts/test-ends

compile-macos: .venv/dev.installed .venv/tools.ready
	PATH="$(abspath $(BIN)):$$PATH" scripts/compile-macos

fuzz: fuzz-damaged fuzz-random

fuzz-damaged: .venv/dev.installed
	$(BIN)/python scripts/fuzz $(FUZZ_CASES) $(FUZZ_FLAGS)

fuzz-random: .venv/dev.installed
	ARMNB_RANDOM_FILES=$(RANDOM_FILES) $(BIN)/pytest -q tests/formats/test_random_files.py

lint: .venv/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

race: .venv/dev.installed
	$(BIN)/python benchmarks/race.py $(MODELS) $(RACE_FLAGS)

race-sizes: .venv/dev.installed
	$(BIN)/python benchmarks/sizes.py $(wildcard $(MODELS)/*.onnx)

cliffs: .venv/dev.installed
	$(BIN)/python benchmarks/cliffs.py

engines: .venv/dev.installed
	$(BIN)/python benchmarks/engines.py --layer-tests --resnet $(MODELS) $(MODELS) $(ENGINES_FLAGS)

limits: .venv/dev.installed
	$(BIN)/python benchmarks/limits.py

profiler: .venv/dev.installed
	$(BIN)/python benchmarks/profiler.py

roofline: .venv/dev.installed
	$(BIN)/python benchmarks/roofline.py $(wildcard $(MODELS))

widgets: .venv/dev.installed
	$(BIN)/python benchmarks/widgets.py $(wildcard $(MODELS)/*.onnx $(MODELS)/*.tflite) $(WIDGETS_FLAGS)

screenshots: .venv/dev.installed
	$(BIN)/python scripts/screenshots.py

neon-model:
	$(PYTHON) benchmarks/neon_model.py

clean:
	rm -rf .venv build dist

.venv/%.installed: $(SOURCES) | $(BIN)/pip
	$(BIN)/pip install --editable ".$(if $(filter dev,$*),[dev])"
	scripts/fetch-simde .venv
	touch $@

# These are large, and only two targets need them.
.venv/tools.ready: | $(BIN)/pip
	$(BIN)/pip install --quiet uv ziglang
	touch $@

$(BIN)/pip:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet "pip>=23.1"
