# Each target sets up .venv first. That needs Python 3.11 or later and a C++20 compiler; nvcc is used if found.
PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)

SOURCES := CMakeLists.txt pyproject.toml $(shell find csrc python -type f -not -name '*.pyc')
CPP := $(shell find bench csrc tests -name '*.h' -o -name '*.cpp' -o -name '*.cu' -o -name '*.cuh')
PYTEST := OMP_NUM_THREADS=1 python -m pytest -q -n auto --maxprocesses 8 --dist loadgroup
EMULATED := build/emulated
TRIALS ?= 5

.PHONY: demo test test-emulated test-sanitized test-long lint docs bench

demo: .venv/core.installed
	$(BIN)/irisfast demo

test: .venv/tests.installed
	$(PYTEST)

# Runs the tests with the gpu marker, on the CUDA sources compiled for the CPU.
test-emulated: $(EMULATED)/build.ninja
	$(BIN)/cmake --build $(EMULATED)
	rm -rf $(EMULATED)/irisfast && cp -r python/irisfast $(EMULATED)/ && cp $(EMULATED)/_core*.so $(EMULATED)/irisfast/
	PYTHONPATH=$(CURDIR)/$(EMULATED) $(PYTEST) -m gpu

# Runs the CPU code under GCC's sanitizers, on Linux. They write a report to build/*/finding.*, and then abort.
# Files are named where the rest of a directory starts compilers or clusters, or limits its address space.
test-sanitized: sanitized-address sanitized-thread

sanitized-address: SANITIZERS := address,undefined,float-cast-overflow
sanitized-address: RUNTIME := libasan.so
sanitized-address: TESTS := tests/io tests/native/test_bindings.py tests/native/test_random_inputs.py \
	tests/matching/test_kernels.py tests/encoding/test_segmentation_failures.py tests/nn/ops/test_rbf_kernels.py
sanitized-thread: SANITIZERS := thread
sanitized-thread: RUNTIME := libtsan.so
sanitized-thread: TESTS := tests/runtime/test_concurrency.py -k "not fork and not loader"
sanitized-%: .venv/tests.installed
	$(BIN)/cmake -S . -B build/$* -G Ninja -DIRISFAST_CUDA=OFF -DCMAKE_BUILD_TYPE=None -DPython_EXECUTABLE=$(BIN)/python \
		-Dpybind11_DIR="$$($(BIN)/python -m pybind11 --cmakedir)" \
		-DCMAKE_CXX_FLAGS="-O1 -g1 -D_GLIBCXX_ASSERTIONS -fsanitize=$(SANITIZERS)"
	$(BIN)/cmake --build build/$*
	rm -rf build/$*/irisfast && cp -r python/irisfast build/$*/ && cp build/$*/_core*.so build/$*/irisfast/
	options=halt_on_error=1:abort_on_error=1:detect_leaks=0:log_path=$(CURDIR)/build/$*/finding; \
	LD_PRELOAD="$$($(CXX) -print-file-name=$(RUNTIME)) $$($(CXX) -print-file-name=libstdc++.so)" \
		ASAN_OPTIONS=$$options UBSAN_OPTIONS=$$options TSAN_OPTIONS=$$options:ignore_noninstrumented_modules=1 \
		IRISFAST_TRIALS=$(TRIALS) OMP_NUM_THREADS=1 PYTHONPATH=$(CURDIR)/build/$* $(BIN)/python -m pytest -q $(TESTS)

# Runs the tests that scale with TRIALS: more fuzzing, kills and full disks than `make test` has time for,
# and also for the commands that train.
test-long: .venv/tests.installed
	IRISFAST_TRIALS=$(TRIALS) $(PYTEST) $(shell grep -rlw TRIALS tests --include='test_*.py')

# clang-tidy reads the emulated build, in which the CUDA sources are plain C++.
lint: $(EMULATED)/build.ninja
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror $(CPP)
	sed -n 's|.*"file": "\(.*/csrc/.*\)".*|\1|p' $(EMULATED)/compile_commands.json | \
		xargs -P "$$(getconf _NPROCESSORS_ONLN)" -n 1 $(BIN)/clang-tidy -p $(EMULATED) --quiet

docs: .venv/tests.installed
	$(BIN)/python docs/write_reference.py

# Times the CPU matcher and its peers. The other benchmarks are scripts, such as `python -m bench.speed.audit`.
bench: .venv/bench.installed
	$(BIN)/python -m pytest -q bench/speed --benchmark-quiet

.venv/core.installed: EXTRAS :=
.venv/tests.installed: EXTRAS := [cluster,dev,train]
.venv/bench.installed: EXTRAS := [bench,dev,train]
# Build tools stay in .venv, so that the next install compiles only what changed.
.venv/%.installed: $(SOURCES) | $(BIN)/pip
	$(BIN)/pip install --quiet "scikit-build-core>=0.11" "pybind11>=2.13" cmake ninja
	$(BIN)/pip install --no-build-isolation ".$(EXTRAS)"
	touch $@

$(BIN)/pip:
	$(PYTHON) -m venv .venv

$(EMULATED)/build.ninja: .venv/tests.installed
	$(BIN)/cmake -S . -B $(EMULATED) -G Ninja -DIRISFAST_CUDA=EMULATED -DPython_EXECUTABLE=$(BIN)/python \
		-Dpybind11_DIR="$$($(BIN)/python -m pybind11 --cmakedir)"
