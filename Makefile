# Each target makes .venv with uv, which finds or downloads the Python in .python-version.
PYTHON ?= python3
UV ?= $(or $(shell command -v uv),.tools/bin/uv)
BIN := .venv/bin
INSTALL := "$(UV)" pip install --quiet --compile-bytecode --python .venv

.PHONY: demo test test-rendering lint

demo: .venv/installed
	$(BIN)/taichi-pt render cornell -o demo.png --size 512x512 --seconds 20

test: .venv/installed-dev
	$(BIN)/pytest

# Only the tests that run kernels, for trying another backend: TAICHI_PT_BACKEND=cuda make ...
test-rendering: .venv/installed-dev
	$(BIN)/pytest -m rendering

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	mkdir -p build/typing/taichi_pt
	for package in kernels scenes benchmarks; do ln -sfn ../../../$$package build/typing/taichi_pt/; done
	$(BIN)/mypy
	rm -rf build/layers && mkdir -p build/layers/taichi_pt
	ln -s "$(CURDIR)"/taichi_pt/* $(foreach package,kernels scenes benchmarks,../../../$(package)) build/layers/taichi_pt/
	cd build/layers && ../../$(BIN)/lint-imports --no-cache ../../pyproject.toml

# Outside the clone, where a version manager would apply .python-version to $(PYTHON).
# A Python without pip gets uv from uv's own installer.
.tools/bin/uv:
	cd / && { $(PYTHON) -m pip install --quiet --target "$(CURDIR)/.tools" uv || \
	  curl -LsSf https://astral.sh/uv/install.sh | UV_UNMANAGED_INSTALL="$(CURDIR)/.tools/bin" sh; }
	test -x $@

# An existing environment is replaced only if the project cannot use its Python.
.venv/created: .python-version | $(filter .tools/bin/uv,$(UV))
	$(BIN)/python -c 'import sys; sys.exit(not (3, 12) <= sys.version_info < (3, 14))' 2>/dev/null || \
	  "$(UV)" venv --quiet --clear --seed .venv
	touch $@

.venv/installed: pyproject.toml .venv/created
	$(INSTALL) -e .
	touch $@

.venv/installed-dev: pyproject.toml .venv/created
	$(INSTALL) -e '.[dev]'
	touch $@ .venv/installed
