# Each target makes its own virtual environment under .venvs/ on first use.
PYTHON ?= python3
VENVS ?= .venvs
EXTRA := $(or $(filter speed linking scale tables accelerator,$(NAME)),experiments)

# Installing compiles no bytecode, so without this every process would parse JAX again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-cuda test-oldest integration lint experiment
.PRECIOUS: $(VENVS)/%/ready

demo: $(VENVS)/plot/ready
	@mkdir -p results
	$(<D)/bin/jaxsp link examples/invoices.csv examples/suppliers.csv \
		--on name --on address:street --on town --truth examples/matches.csv --complete-truth \
		--report results/report.html -o results/links.csv
	@head -n 4 results/links.csv
	@echo; echo "Why two names match:"
	$(<D)/bin/jaxsp explain "Keystone Wood Bakery Ltd" "keystone wood bakry"
	@echo; echo "A spelling, learned from two generated tables with no labels:"
	$(<D)/bin/jaxsp link examples/register.csv examples/members.csv --on surname \
		--truth examples/register-matches.csv --complete-truth -o results/respelt.csv
	@echo; echo "A look-up in a saved index:"
	@rm -f results/suppliers.index
	$(<D)/bin/jaxsp index examples/suppliers.csv --on name --on street --on town -q -o results/suppliers.index
	$(<D)/bin/jaxsp search results/suppliers.index --where "name=keystone wood bakry" --top 2
	@echo; echo "The links are in results/links.csv. Open results/report.html to review them."

test: $(VENVS)/test/ready
	$(<D)/bin/pytest --numprocesses auto --maxprocesses 8 $(ARGS)

# Needs an NVIDIA GPU, and fails without one.
test-cuda: $(VENVS)/test-cuda/ready
	JAX_PLATFORMS=cuda,cpu $(<D)/bin/python -c "import jax; print(jax.devices('cuda'))"
	JAX_PLATFORMS=cuda,cpu $(<D)/bin/pytest -m "not integration" tests/lattice/test_cuda.py $(ARGS)

# The parts that lean on other libraries, with each library at its declared minimum.
OLDEST_TESTS := tests/cli tests/linking tests/matching/test_default_matcher.py \
	tests/recipe/test_learners.py tests/recipe/test_solvers_and_imitation.py tests/test_saved_models.py \
	tests/lattice/test_cuda_build.py
test-oldest:
	@mkdir -p $(VENVS)
	$(PYTHON) .ci/oldest.py > $(VENVS)/oldest.txt
	$(MAKE) test VENVS=$(VENVS)/oldest PIP_ARGS="--constraint $(VENVS)/oldest.txt" ARGS="$(OLDEST_TESTS)"

# Needs Java 17 or later, Chromium and Firefox.
integration: $(VENVS)/integration/ready
	$(<D)/bin/pytest -m integration $(ARGS)

lint: $(VENVS)/lint/ready
	$(<D)/bin/ruff check
	$(<D)/bin/ruff format --check
	$(<D)/bin/mypy
	$(<D)/bin/lint-imports

EXPERIMENTS := $(filter-out __init__,$(basename $(notdir $(wildcard experiments/*.py))))
experiment: $(if $(filter $(EXPERIMENTS),$(NAME)),$(VENVS)/$(EXTRA)/ready)
	$(if $<,,$(error Give NAME= one of: $(EXPERIMENTS)))
	$(<D)/bin/python -m experiments.$(NAME) $(ARGS)

# Installing builds the native library and the standard kernels, so a change to their sources installs again.
NATIVE := $(wildcard $(addprefix jaxsp/csrc/,word_crf/*.h word_crf/*.cc cpu/*.h cpu/*.cc standard/*.json build.py))
$(VENVS)/%/ready: pyproject.toml $(NATIVE)
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check --no-compile $(PIP_ARGS) --editable ".[$*]"
	@touch $@
