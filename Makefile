# Every target sets up what it needs in a virtual environment of its own.
PYTHON ?= python3
VENV ?= .venv
BUILD ?= build
UPSTREAM_VENV ?= .venv-upstream

export PATH := $(abspath $(VENV))/bin:$(PATH)
export PYTHONPATH := $(CURDIR)/python
# The suites and benchmarks neither write to the user's record of runs nor depend on it.
export TILELANG_RECORD_RUNS := 0
export TILELANG_RUNS_DIR := $(abspath $(BUILD))/runs

NODE_MODULES = editors/vscode/node_modules/.package-lock.json
CXX_FILES = $(shell find src tests -name '*.cpp' -o -name '*.h' -o -name '*.cuh')

.PHONY: build build-tests demo test test-install test-editors fuzz conformance conformance-suite
.PHONY: conformance-editor conformance-quick conformance-kernels bench bench-counts bench-timing lint format clean
.PHONY: sanitize sanitize-address sanitize-thread fuzz-parsers fuzz-planted fuzz-reach fuzz-upstream gpu-prepare

$(VENV)/bin/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/%.installed: requirements/%.txt | $(VENV)/bin/python
	$(VENV)/bin/python -m pip install --quiet -r $<
	touch $@

$(BUILD)/build.ninja: | $(VENV)/build.installed
	cmake -S . -B $(BUILD) -G Ninja -DTILEWRIGHT_PYTHON=ON -DPython_EXECUTABLE=$(abspath $(VENV))/bin/python

build: $(BUILD)/build.ninja $(VENV)/build.installed
	cmake --build $(BUILD) --target _core tlsp

build-tests: build
	cmake -B $(BUILD) -DTILEWRIGHT_TESTS=ON
	cmake --build $(BUILD)

test: build-tests $(VENV)/test.installed
	ctest --test-dir $(BUILD) --output-on-failure
	python -m pytest -q -n auto

# Builds the project three times over, so it is kept out of `test`. CMAKE_CXX_COMPILER_LAUNCHER=ccache helps.
test-install: $(VENV)/test.installed $(VENV)/packaging.installed
	python -m pytest -q tests/packaging

# Needs npm, and Neovim, code-server and Chromium on the PATH.
test-editors: build $(VENV)/test.installed $(VENV)/editors.installed $(NODE_MODULES)
	cd editors/vscode && npm run package
	python -m pytest -q tests/editors

# Programs that fail are shrunk, and saved in $(BUILD)/fuzz.
SEEDS ?= 100:2000
fuzz: build $(VENV)/test.installed
	python tests/python/fuzzing/fuzz.py $(SEEDS) --out $(BUILD)/fuzz
	TILEWRIGHT_TEST_SEEDS=$(SEEDS) python -m pytest -q -n auto tests/python/random_programs tests/python/ide/test_exactness.py

# Compares random programs with upstream's builds of them.
UPSTREAM_SEEDS ?= 0:300
fuzz-upstream: build $(VENV)/test.installed $(UPSTREAM_VENV)/upstream.installed
	UPSTREAM_PYTHON=$(abspath $(UPSTREAM_VENV))/bin/python \
	  python conformance/comparisons/random_programs.py $(UPSTREAM_SEEDS) --out $(BUILD)/fuzz-upstream

fuzz-planted: $(VENV)/build.installed $(VENV)/test.installed
	python tests/python/fuzzing/planted.py $(BUILD)-planted

# The lines of the passes that SEEDS reach. Needs GCC.
fuzz-reach: build $(VENV)/test.installed $(VENV)/coverage.installed
	python tests/python/fuzzing/reach.py $(BUILD)-reach $(SEEDS)

# The sanitized builds need Clang 16 or later, with its runtime libraries.
CLANG ?= clang++
SANITIZE_address = -fsanitize=address,undefined -fno-sanitize-recover=all
SANITIZE_thread = -fsanitize=thread

$(BUILD)-%/build.ninja: | $(VENV)/build.installed
	cmake -S . -B $(@D) -G Ninja -DCMAKE_CXX_COMPILER=$(CLANG) -DCMAKE_BUILD_TYPE=Sanitized \
	  -DCMAKE_CXX_FLAGS="$(SANITIZE_$*) -gline-tables-only -D_GLIBCXX_ASSERTIONS" -DTILEWRIGHT_TESTS=ON \
	  -DTILEWRIGHT_FUZZERS=$(if $(filter address,$*),ON,OFF) -DPython_EXECUTABLE=$(abspath $(VENV))/bin/python

# The C++ tests and the server's, under each sanitizer. Any report is kept as $(BUILD)-*/report.PID, and fails.
sanitize: sanitize-address sanitize-thread
sanitize-address sanitize-thread: sanitize-%: build $(BUILD)-%/build.ninja $(VENV)/test.installed
	cmake --build $(BUILD)-$* --target tl_tests tl_gpu_tests tlsp
	ctest --test-dir $(BUILD)-$* --output-on-failure
	rm -rf $(BUILD)-$*/report.* $(BUILD)-$*/tlsp
	cp -r python/tlsp $(BUILD)-$* && cp $(BUILD)-$*/src/lsp/tlsp $(BUILD)-$*/tlsp/_bin
	TILEWRIGHT_TEST_SERVER=$(abspath $(BUILD)-$*) \
	  $(foreach tool,A UB T,$(tool)SAN_OPTIONS=log_path=$(abspath $(BUILD)-$*)/report) python -m pytest -q tests/python/lsp
	! cat $(BUILD)-$*/report.* 2>/dev/null

# Each parser gets this much CPU time. A failing input is saved as $(CORPUS)/found-PARSER-*.
PARSERS ?= python ptx layout directive
MINUTES ?= 30
CORPUS = $(BUILD)-address/corpus
fuzz-parsers: build $(BUILD)-address/build.ninja $(VENV)/test.installed
	cmake --build $(BUILD)-address --target $(PARSERS:=_fuzzer)
	python tests/fuzz/seeds.py $(CORPUS) $(PARSERS)
	ulimit -S -t $$(($(MINUTES) * 60)); for parser in $(PARSERS); do \
	  $(BUILD)-address/tests/fuzz/$${parser}_fuzzer $(CORPUS)/$$parser -dict=$(CORPUS)/$$parser.dict -max_len=4096 \
	    -timeout=0 -rss_limit_mb=3072 -print_final_stats=1 -artifact_prefix=$(CORPUS)/found-$$parser- || exit; \
	done

# Upstream has our import name, so it needs an environment apart.
$(UPSTREAM_VENV)/bin/python:
	$(PYTHON) -m venv $(UPSTREAM_VENV)

$(UPSTREAM_VENV)/upstream.installed: requirements/upstream.txt | $(UPSTREAM_VENV)/bin/python
	$(UPSTREAM_VENV)/bin/python -E -m pip install --quiet -r $<
	touch $@

# TileLang's own examples and tests; ONLY="examples/gemm testing/python/math" runs a part.
conformance-suite: build $(VENV)/test.installed $(VENV)/conformance.installed
	python conformance/suite.py $(ONLY)

# The part that CI runs, in under a minute.
conformance-quick:
	$(MAKE) conformance-suite ONLY="$$(grep -v '^#' conformance/quick.txt | xargs)"

# Every kernel of those examples in the simulator, against the CPU, and a sample's build time beside upstream's.
conformance-kernels: build $(VENV)/test.installed $(VENV)/conformance.installed $(UPSTREAM_VENV)/upstream.installed
	python conformance/example_kernels.py --upstream $(abspath $(UPSTREAM_VENV))/bin/python $(ONLY)

# How far the language server gets with each of those examples.
conformance-editor: build
	python conformance/editor_modes.py

conformance: conformance-suite conformance-editor $(UPSTREAM_VENV)/upstream.installed
	UPSTREAM_PYTHON=$(abspath $(UPSTREAM_VENV))/bin/python \
	  python -m pytest -q -o "pythonpath=python conformance tests/python/simulator" conformance

demo: build
	python examples/demo.py

bench: build $(VENV)/test.installed $(VENV)/conformance.installed $(UPSTREAM_VENV)/upstream.installed
	python benchmarks/cpu.py
	python benchmarks/against_upstream.py $(abspath $(UPSTREAM_VENV))/bin/python
	python benchmarks/against_upstream.py $(abspath $(UPSTREAM_VENV))/bin/python sm_90a
	python benchmarks/tuning.py $(abspath $(UPSTREAM_VENV))/bin/python
	python benchmarks/model.py
	python benchmarks/scaling.py
	python benchmarks/simulator.py
	python benchmarks/ascend.py $(abspath $(UPSTREAM_VENV))/bin/python
	python benchmarks/editor.py

# Executed instructions and sectors beside upstream's. TILEOPS is a checkout; ONLY names some of the kernels.
bench-counts: build $(VENV)/test.installed $(VENV)/conformance.installed $(UPSTREAM_VENV)/upstream.installed
	python -m benchmarks.counts --upstream $(abspath $(UPSTREAM_VENV))/bin/python $(TILEOPS:%=--tileops %) $(ONLY)

# The timing model against published gains, and against a table of times measured on an H200. TILEOPS is the
# checkout that was timed; docs/timing.md says which.
bench-timing: build $(VENV)/test.installed
	python -m benchmarks.timing.effects
ifdef TIMES
	test -d build/timing-venv || $(PYTHON) -m venv build/timing-venv
	build/timing-venv/bin/pip install -q -r requirements/timing.txt
	build/timing-venv/bin/python -E -m benchmarks.timing.collect $(TIMES) $(TILEOPS) build/timing
	python -m benchmarks.timing.fit build/timing
endif

# Upstream's cubins, for `benchmarks/gpu/run` on a machine with no network. ONLY names some of the kernels.
CHIP ?= sm_90a
gpu-prepare: $(UPSTREAM_VENV)/upstream.installed
	$(UPSTREAM_VENV)/bin/python -E -m benchmarks.gpu.upstream.prepare --chip $(CHIP) $(ONLY)

$(NODE_MODULES): editors/vscode/package-lock.json
	cd editors/vscode && npm ci --no-audit --no-fund
	touch $@

lint: build-tests $(VENV)/lint.installed $(VENV)/test.installed $(NODE_MODULES)
	clang-format --dry-run --Werror $(CXX_FILES)
	run-clang-tidy.py -quiet -hide-progress -p $(BUILD) '/(src|tests)/.*\.cpp$$' -source-filter '^$(CURDIR)/(src|tests)/'
	ruff check .
	ruff format --check .
	mypy
	cd editors/vscode && npm run lint

format: build $(VENV)/lint.installed
	python -m tilelang.language._stubs
	python -m tilelang.language._reference > docs/reference.md
	clang-format -i $(CXX_FILES)
	ruff format --quiet .
	ruff check --fix --quiet .

clean:
	rm -rf $(BUILD) $(BUILD)-address $(BUILD)-thread $(BUILD)-planted $(BUILD)-reach python/tilelang/*.so python/tilelang/*.a python/tlsp/_bin
