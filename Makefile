# Each target sets up what it needs, from Python 3.11 or later.
PYTHON ?= python3
VENV ?= .venv
UV = .tools/bin/uv
SYNC = UV_PROJECT_ENVIRONMENT=$(VENV) $(UV) sync --quiet --locked --python $(PYTHON)

# Each test worker would otherwise compile the project and its tests for itself.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test lint dev programs

run: $(UV)
	$(SYNC) --no-dev --inexact
	$(VENV)/bin/hubbub serve --sample-show $(ARGS)

test: dev
	$(VENV)/bin/pytest --numprocesses 4 --dist loadgroup --no-loadscope-reorder $(ARGS)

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

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet uv
