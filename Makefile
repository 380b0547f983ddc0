# Each target makes its own virtual environment under .venvs/ on first use.
PYTHON ?= python3
VENVS ?= .venvs
EXTRA := $(or $(filter speed linking scale,$(NAME)),experiments)

# Installing compiles no bytecode, so without this every process would parse JAX again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test integration lint experiment
.PRECIOUS: $(VENVS)/%/ready

demo: $(VENVS)/plot/ready
	@mkdir -p results
	$(<D)/bin/jaxsp link examples/invoices.csv examples/suppliers.csv \
		--on name --on address:street --on town --truth examples/matches.csv --complete-truth \
		--report results/report.html -o results/links.csv
	@head -n 4 results/links.csv
	@echo "The links are in results/links.csv. Open results/report.html to review them."

test: $(VENVS)/test/ready
	$(<D)/bin/pytest --numprocesses auto --maxprocesses 8 $(ARGS)

# Needs Java 17 or later, and Chromium.
integration: $(VENVS)/integration/ready
	$(<D)/bin/pytest -m integration $(ARGS)

lint: $(VENVS)/lint/ready
	$(<D)/bin/ruff check
	$(<D)/bin/ruff format --check
	$(<D)/bin/mypy
	$(<D)/bin/lint-imports

EXPERIMENTS := $(filter-out __init__ datasets,$(basename $(notdir $(wildcard experiments/*.py))))
experiment: $(if $(filter $(EXPERIMENTS),$(NAME)),$(VENVS)/$(EXTRA)/ready)
	$(if $<,,$(error Give NAME= one of: $(EXPERIMENTS)))
	$(<D)/bin/python -m experiments.$(NAME) $(ARGS)

# Installing builds the native library, so a change to its sources installs again.
NATIVE := $(wildcard jaxsp/native/*.h jaxsp/native/*.cc jaxsp/native/build.py jaxsp/lattice/kernel/*.h)
$(VENVS)/%/ready: pyproject.toml $(NATIVE)
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check --no-compile --editable ".[$*]"
	@touch $@
