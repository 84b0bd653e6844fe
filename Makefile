PYTHON ?= python3
VENV ?= .venv
INSTALLED := $(VENV)/.installed

.PHONY: run tune test test-lowest lint install

run: $(INSTALLED)
	$(VENV)/bin/python run.py $(ARGS)

tune: $(INSTALLED)
	$(VENV)/bin/python examples/own_classes.py

# Tests start hundreds of interpreters, each of which would otherwise compile the code again
# where PYTHONDONTWRITEBYTECODE is set.
test: $(INSTALLED)
	$(VENV)/bin/python -m compileall -q solution ingestion scoring tests/helpers
	$(VENV)/bin/python -m pytest -n 2 --dist worksteal $(ARGS)

# The lowest versions that requirements.txt allows, in an environment of their own.
test-lowest: $(INSTALLED)
	$(VENV)/bin/uv venv --clear --seed --python $(VENV)/bin/python $(VENV)-lowest
	$(VENV)/bin/uv pip install --compile-bytecode --python $(VENV)-lowest --resolution lowest-direct -r requirements.txt -e .
	$(VENV)-lowest/bin/python -m pytest -n 2 --dist worksteal $(ARGS)

lint: $(INSTALLED)
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/mypy --config-file .ci/mypy-systems.ini --cache-dir .mypy_cache/win32 --platform win32
	$(VENV)/bin/mypy --config-file .ci/mypy-systems.ini --cache-dir .mypy_cache/darwin --platform darwin
	PYTHONPATH=solution:ingestion:scoring $(VENV)/bin/lint-imports --no-cache

install: $(INSTALLED)

$(INSTALLED): requirements.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Handful needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python -m pip install uv
	@$(VENV)/bin/uv pip install --compile-bytecode --quiet --python $(VENV) --torch-backend auto torch torchvision \
		|| echo "torch's build for this machine cannot be had, so its default one is taken."
	$(VENV)/bin/python -m pip install -r requirements.txt -e .
	touch $@
