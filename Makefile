# Each target sets up what it needs, from Python 3.11 or later.
PYTHON ?= python3
VENV ?= .venv
UV = .tools/bin/uv
SYNC = UV_PROJECT_ENVIRONMENT=$(VENV) $(UV) sync --quiet --locked --python $(PYTHON)
PYTEST = $(VENV)/bin/pytest --numprocesses 4 --dist loadgroup --no-loadscope-reorder $(ARGS)

# Each test worker would otherwise compile the project and its tests for itself.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test test-lowest lint dev programs previous

run: $(UV)
	$(SYNC) --no-dev --inexact
	$(VENV)/bin/hubbub serve --sample-show $(ARGS)

test: dev
	$(PYTEST)

# Each direct dependency at the lower bound that pyproject.toml gives it, and the rest as locked.
test-lowest: VENV = .venv-lowest
test-lowest: $(UV)
	UV_COMPILE_BYTECODE=0 $(SYNC)
	$(UV) pip compile --quiet --python $(VENV) --all-extras --no-deps --no-strip-extras \
		--resolution lowest-direct --only-binary :all: pyproject.toml > $(VENV)/lowest.txt
	UV_COMPILE_BYTECODE=0 $(UV) pip install --quiet --python $(VENV) --requirements $(VENV)/lowest.txt
	$(PYTEST)

lint: dev
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

dev: $(UV)
	$(SYNC)

# What the tests need, and Debian lacks. Each leaves a mark, so that one added to the list gets installed.
PROGRAMS = docker-compose mediamtx opensearch seaweedfs
programs: $(PROGRAMS:%=.tools/programs/.has-%)

.tools/programs/.has-%:
	micromamba $$(test -d $(@D)/conda-meta && echo install || echo create) -y -q -p $(CURDIR)/$(@D) -c conda-forge $(PROGRAMS)
	touch $(PROGRAMS:%=$(@D)/.has-%)

# Release 0.1.0 with its own locked dependencies, from this repository's history, for the tests of upgrades.
PREVIOUS = 865f54c
previous: .venv-$(PREVIOUS)/ready

.venv-$(PREVIOUS)/ready: | $(UV)
	mkdir -p $(@D)
	git cat-file -e $(PREVIOUS) || git fetch --quiet --unshallow
	git archive $(PREVIOUS) | tar -x -C $(@D)
	UV_COMPILE_BYTECODE=0 UV_PROJECT_ENVIRONMENT=.venv $(UV) sync --quiet --frozen --no-dev --all-extras \
		--python $(PYTHON) --project $(@D)
	touch $@

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet uv
