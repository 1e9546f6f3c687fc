# Every target sets up what it needs in a virtual environment of its own.
PYTHON ?= python3
VENV ?= .venv
BUILD ?= build

export PATH := $(abspath $(VENV))/bin:$(PATH)
export PYTHONPATH := $(CURDIR)/python

CXX_FILES = $(shell find src tests -name '*.cpp' -o -name '*.h' -o -name '*.cuh')

.PHONY: build test lint format clean

$(VENV)/bin/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/%.installed: requirements/%.txt | $(VENV)/bin/python
	$(VENV)/bin/python -m pip install --quiet -r $<
	touch $@

$(BUILD)/build.ninja: | $(VENV)/build.installed
	cmake -S . -B $(BUILD) -G Ninja -DTILEWRIGHT_PYTHON=ON -DPython_EXECUTABLE=$(abspath $(VENV))/bin/python

build: $(BUILD)/build.ninja $(VENV)/build.installed
	cmake --build $(BUILD) --target _core

test: build $(VENV)/test.installed
	cmake -B $(BUILD) -DTILEWRIGHT_TESTS=ON
	cmake --build $(BUILD)
	ctest --test-dir $(BUILD) --output-on-failure
	python -m pytest -q -n auto

lint: build $(VENV)/lint.installed $(VENV)/test.installed
	clang-format --dry-run --Werror $(CXX_FILES)
	ruff check .
	ruff format --check .
	mypy

format: $(VENV)/lint.installed
	clang-format -i $(CXX_FILES)
	ruff check --fix --quiet .
	ruff format --quiet .

clean:
	rm -rf $(BUILD) python/tilelang/*.so
