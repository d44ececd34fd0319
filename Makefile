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

# What the tests of video and the directory need, and Debian lacks.
programs: .tools/programs

.tools/programs:
	micromamba create -y -q -p $(CURDIR)/$@ -c conda-forge mediamtx opensearch seaweedfs

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet uv
