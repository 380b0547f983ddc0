# Each target makes its own virtual environment under .venvs/ on first use.
PYTHON ?= python3
VENVS ?= .venvs
EXTRA := $(if $(filter speed,$(NAME)),speed,experiments)

.PHONY: demo test lint experiment
.PRECIOUS: $(VENVS)/%/ready

demo: $(VENVS)/plot/ready
	@mkdir -p results
	$(<D)/bin/jaxsp train examples/train.csv -o results/companies.jaxsp
	$(<D)/bin/jaxsp evaluate examples/test.csv --model results/companies.jaxsp
	$(<D)/bin/jaxsp score examples/test.csv --model results/companies.jaxsp -o results/scored.csv
	$(<D)/bin/jaxsp explain "Iron Gate Dental Limited" "IR0N GATE DENTL" --model results/companies.jaxsp

test: $(VENVS)/test/ready
	$(<D)/bin/pytest --numprocesses auto --maxprocesses 8 $(ARGS)

lint: $(VENVS)/lint/ready
	$(<D)/bin/ruff check
	$(<D)/bin/ruff format --check
	$(<D)/bin/mypy
	$(<D)/bin/lint-imports

EXPERIMENTS := $(filter-out __init__ datasets,$(basename $(notdir $(wildcard experiments/*.py))))
experiment: $(if $(filter $(EXPERIMENTS),$(NAME)),$(VENVS)/$(EXTRA)/ready)
	$(if $<,,$(error Give NAME= one of: $(EXPERIMENTS)))
	$(<D)/bin/python -m experiments.$(NAME) $(ARGS)

$(VENVS)/%/ready: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check --no-compile --editable ".[$*]"
	@touch $@
