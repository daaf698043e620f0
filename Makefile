# Every target builds what it needs in .venv. Choose the interpreter with `make PYTHON=python3.12`.
PYTHON ?= python3
BIN := .venv/bin
PYTEST_ARGS ?= --numprocesses auto --maxprocesses 4 --dist worksteal

# The tests compile the CUDA kernels without a GPU once `make nvrtc` has run.
NVRTC := $(CURDIR)/.tools/nvrtc
ifneq ($(wildcard .tools/nvrtc/installed),)
export SSA_TEST_NVRTC ?= $(NVRTC)
endif

.PHONY: demo test test-all release-check soak lint format dev nvrtc

demo: .venv/installed
	$(BIN)/ssa-client ensemble gene --until 60 --points 7 -n 100000 --quantiles 0.05,0.5,0.95

test: dev
	$(BIN)/pytest -m 'not long' $(PYTEST_ARGS)

# `make test-all ONLY=long` runs just what `make test` leaves out.
test-all: dev
	$(BIN)/pytest -m '$(ONLY)' $(PYTEST_ARGS)

release-check: dev
	PATH="$$PATH:$(CURDIR)/.tools/grpc/bin" $(BIN)/pytest tests/release

soak: dev
	$(BIN)/python -m tests.soak

lint: dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

format: dev
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

dev: .venv/installed-dev

nvrtc: .tools/nvrtc/installed

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch .venv/installed $@

# The two versions share a package path, so each gets a directory of its own.
.tools/nvrtc/installed: | $(BIN)/python
	$(BIN)/python -m pip install --quiet --upgrade --target .tools/nvrtc/cu11 nvidia-cuda-nvrtc-cu11==11.8.89
	$(BIN)/python -m pip install --quiet --upgrade --target .tools/nvrtc/cu12 nvidia-cuda-nvrtc-cu12==12.9.86
	touch $@
