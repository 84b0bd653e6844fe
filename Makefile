PYTHON ?= python3
VENV ?= .venv
# Which build of torch to install: `auto` suits this machine, and nothing takes PyPI's.
TORCH_BACKEND ?= auto
INSTALLED := $(VENV)/.installed

.PHONY: run tune test test-all test-quick test-lowest lint lint-python lint-systems lint-page install

run: $(INSTALLED)
	$(VENV)/bin/python run.py $(ARGS)

tune: $(INSTALLED)
	$(VENV)/bin/python examples/own_classes.py

# Tests start hundreds of interpreters, each of which would otherwise compile the code again
# where PYTHONDONTWRITEBYTECODE is set.
COMPILE := -m compileall -q solution ingestion scoring tests/helpers
# One more at a time than CI has cores, since many of them wait on a browser or a cluster.
SIDE_BY_SIDE := -m pytest -n 3 --dist worksteal --wall-clock=without

# Those that assert real time run alone. Status 5, for no test, passes if the other run had some.
define all_tests
$(1)/bin/python $(COMPILE)
$(1)/bin/python $(SIDE_BY_SIDE) $(2) $(ARGS); first=$$?; \
$(1)/bin/python -m pytest --wall-clock=only $(ARGS) -n 0; \
case $$first$$? in 00 | 05 | 50) ;; *) exit 1 ;; esac
endef

test: $(INSTALLED)
	$(call all_tests,$(VENV),-m "not exhaustive")

test-all: $(INSTALLED)
	$(call all_tests,$(VENV))

test-quick: $(INSTALLED)
	$(VENV)/bin/python $(COMPILE)
	$(VENV)/bin/python $(SIDE_BY_SIDE) -m "not slow" $(ARGS)

# The lowest versions that requirements.txt allows, in an environment of their own.
test-lowest: $(INSTALLED)
	$(VENV)/bin/uv venv --clear --seed --python $(VENV)/bin/python $(VENV)-lowest
	$(VENV)/bin/uv pip install --compile-bytecode --python $(VENV)-lowest --resolution lowest-direct -r requirements.txt -e .
	$(call all_tests,$(VENV)-lowest)

lint: lint-python lint-systems lint-page

lint-python: $(INSTALLED)
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	PYTHONPATH=solution:ingestion:scoring $(VENV)/bin/lint-imports --no-cache

lint-systems: $(INSTALLED)
	$(VENV)/bin/mypy --config-file .ci/mypy-systems.ini --cache-dir .mypy_cache/win32 --platform win32
	$(VENV)/bin/mypy --config-file .ci/mypy-systems.ini --cache-dir .mypy_cache/darwin --platform darwin

# The labelling page's scripts. Only this needs Node.
lint-page: node_modules/.package-lock.json
	npm exec --no -- tsc
	npm exec --no -- biome ci --error-on-warnings

node_modules/.package-lock.json: package.json package-lock.json
	npm ci --no-audit --no-fund

install: $(INSTALLED)

$(INSTALLED): requirements.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Handful needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python -m pip install uv
ifneq ($(TORCH_BACKEND),)
	@$(VENV)/bin/uv pip install --compile-bytecode --quiet --python $(VENV) --torch-backend $(TORCH_BACKEND) torch torchvision \
		|| echo "torch's build for this machine cannot be had, so its default one is taken."
endif
	$(VENV)/bin/python -m pip install -r requirements.txt -e .
	touch $@
