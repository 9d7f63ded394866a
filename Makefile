PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# For pytest and the benchmarks, as in `make test ARGS="-k warp"`.
ARGS ?=
# NVIDIA's packages exist only for Linux and Windows.
CUDA := $(if $(filter Darwin,$(shell uname -s)),,,cuda)
SECOND_DRIVER_TESTS := tests/traps tests/programs tests/backends/test_warps.py tests/registry/test_warp_table.py \
	tests/stdlib/test_collectives.py tests/backends/header/test_opencl_warps.py tests/runtime/test_second_drivers.py \
	tests/runtime/test_known_faults.py tests/runtime/test_rehearsals.py tests/runtime/test_vulkan.py tests/backends/launcher

.PHONY: help demo test test-second-drivers golden bench lint clean

help:
	@echo "make demo     build the examples for every target, and run two of them"
	@echo "make test     run the tests; those whose toolchain is missing are skipped"
	@echo "make test-second-drivers   run the traps, programs and warp tests on Intel's OpenCL and a validated lavapipe"
	@echo "make golden   refresh golden/ and the other snapshots"
	@echo "make bench    check and time the kernels on a GPU; without one, time the compiler, the interpreter and the CPU"
	@echo "make lint     check the style, the types and the direction of imports"
	@echo "make clean    remove the environment and all that was built"

demo: $(VENV)/.has-run
	$(BIN)/python examples/demo.py

test: $(VENV)/.has-dev
	$(BIN)/pytest $(ARGS)

test-second-drivers: $(VENV)/.has-dev
	tests/second-drivers $(BIN)/pytest $(SECOND_DRIVER_TESTS) $(ARGS)

golden: $(VENV)/.has-dev
	$(BIN)/pytest --snapshot-update $$(grep -rl --include='test_*.py' snapshot tests) $(ARGS)

bench: $(VENV)/.has-dev
	$(BIN)/python -m benchmarks $(ARGS)

lint: $(VENV)/.has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/sarekc fmt --check $$(find benchmarks examples sarekc -name '*.sarek')
	$(BIN)/mypy
	$(BIN)/lint-imports

clean:
	rm -rf $(VENV) build dist

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-run: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[run,inspector]'
	@touch $@

$(VENV)/.has-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev$(CUDA)]'
	@touch $@ $(VENV)/.has-run
