# Every target sets up what it needs in a virtual environment of its own.
PYTHON ?= python3
VENV ?= .venv
BUILD ?= build
UPSTREAM_VENV ?= .venv-upstream

export PATH := $(abspath $(VENV))/bin:$(PATH)
export PYTHONPATH := $(CURDIR)/python

CXX_FILES = $(shell find src tests -name '*.cpp' -o -name '*.h' -o -name '*.cuh')

.PHONY: build test conformance lint format clean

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

# Upstream has our import name, so it needs an environment apart.
$(UPSTREAM_VENV)/bin/python:
	$(PYTHON) -m venv $(UPSTREAM_VENV)

$(UPSTREAM_VENV)/upstream.installed: requirements/upstream.txt | $(UPSTREAM_VENV)/bin/python
	$(UPSTREAM_VENV)/bin/python -E -m pip install --quiet -r $<
	touch $@

conformance: build $(VENV)/test.installed $(UPSTREAM_VENV)/upstream.installed
	UPSTREAM_PYTHON=$(abspath $(UPSTREAM_VENV))/bin/python \
	  python -m pytest -q -o "pythonpath=python tests/python/simulator" conformance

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
