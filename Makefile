# CELERY=5.2.7 runs any target on that Celery, in an environment of its own under .venvs/.
PYTHON ?= python3
VENV ?= $(if $(CELERY),.venvs/celery-$(CELERY),.venv)
BIN = $(VENV)/bin
# Tests often wait for a worker, so two cores have room for four.
PYTEST = $(BIN)/python -m pytest -n 4 --dist loadscope
INSTALL = $(BIN)/uv pip install --quiet --python $(BIN)/python $(if $(CELERY),"celery==$(CELERY)")

# A learner waits only for the course, and not for what builds and checks it.
COURSE = $(VENV)/.installed-course
EVERYTHING = $(VENV)/.installed-everything

NOTEBOOKS ?= $(sort $(wildcard notebooks/*.ipynb))
RUNS ?= 10
NOTEBOOK_VERSIONS = 5.2.7 5.7.0
TABLE_VERSIONS = 5.2.7 5.3.6 5.4.0 5.5.3 5.6.3 5.7.0

# Without cached bytecode, every kernel and worker would take seconds longer to start.
unexport PYTHONDONTWRITEBYTECODE

# STAND_IN=1 builds the containers without an image registry. See tools/build_stand_in.sh.
ifdef STAND_IN
export RETRYLAB_PYTHON_IMAGE = retrylab-stand-in
export RETRYLAB_REDIS_IMAGE = retrylab-stand-in
export RETRYLAB_RABBITMQ_IMAGE = retrylab-stand-in
endif

.PHONY: help learn learn-docker doctor setup test test-notebooks test-versions test-project test-docker test-matrix \
	lint book record bench soak stand-in

help:
	@sed -n 's/^\([a-z-]*\):.*## /\1|/p' Makefile | awk -F'|' '{printf "make %-15s %s\n", $$1, $$2}'

learn: $(COURSE) ## Install the course and open it in JupyterLab
	@$(BIN)/retrylab start $(ARGS)

learn-docker: $(COURSE) ## The same, with Redis and the worker in containers
	@$(BIN)/retrylab start --docker $(ARGS)

doctor: $(COURSE) ## Install the course, and send one task through a real worker
	@$(BIN)/retrylab doctor $(ARGS)

setup: $(EVERYTHING) ## Install the course, and what builds and checks it

test: $(EVERYTHING) ## Run the tests, and check every stored output with nbval
	$(PYTEST)

test-notebooks: $(EVERYTHING) ## Only check the stored outputs
	@$(BIN)/python tools/print_versions.py
	$(PYTEST) $(NOTEBOOKS)

test-versions: $(EVERYTHING) ## Only check the table of what differs between Celery versions
	@$(BIN)/python tools/print_versions.py
	$(PYTEST) tests/test_versions.py

test-project: $(EVERYTHING) ## Only test real_worker, in the test's own process
	$(PYTEST) tests/project/test_real_worker.py

test-docker: $(EVERYTHING) ## Test the containers, and every notebook on the containerised worker
	$(BIN)/python -m pytest -rs tests/containers

test-matrix: ## Check the notebooks and the table across Celery versions
	@failed=; \
	for check in $(NOTEBOOK_VERSIONS:%=notebooks/%) $(TABLE_VERSIONS:%=versions/%) project/5.2.7; do \
		$(MAKE) --no-print-directory test-$${check%/*} CELERY=$${check#*/} \
			|| failed="$$failed $$check"; \
	done; \
	if [ -n "$$failed" ]; then echo "Failed:$$failed"; exit 1; fi
	@echo "The notebooks pass on Celery $(NOTEBOOK_VERSIONS), and the table on $(TABLE_VERSIONS)."

lint: $(EVERYTHING) ## Run ruff, mypy and import-linter
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

book: $(EVERYTHING) ## Build the site into _build/html
	$(BIN)/jupyter-book build . -W --keep-going

record: $(EVERYTHING) ## Run the notebooks and store their outputs
	$(BIN)/python tools/record.py $(NOTEBOOKS)
	$(BIN)/retrylab check src/retrylab/team/template

bench: $(EVERYTHING) ## Run every benchmark
	@failed=; \
	for script in $(sort $(filter-out benchmarks/_%,$(wildcard benchmarks/*.py))); do \
		echo "== $$script"; $(BIN)/python $$script || failed="$$failed $$script"; \
	done; \
	if [ -n "$$failed" ]; then echo "Failed:$$failed"; exit 1; fi

soak: $(EVERYTHING) ## Check the stored outputs RUNS times, with every core loaded
	$(BIN)/python tools/soak.py --runs $(RUNS) $(NOTEBOOKS)

stand-in: $(EVERYTHING) ## Build base images for a machine that reaches no image registry
	VENV=$(VENV) tools/build_stand_in.sh

# Celery 5.2 runs only on Python 3.11, so an environment with another does not count as made.
UNFIT = $(and $(filter 5.2 5.2.%,$(CELERY)),$(if $(wildcard $(VENV)/lib/python3.11),,unfit))
NAMED_PYTHON = $(if $(filter file,$(origin PYTHON)),,$(PYTHON))
.PHONY: unfit

# uv installs the course many times faster than pip, so pip only fetches uv.
$(BIN)/uv: $(UNFIT)
	@$(PYTHON) tools/make_venv.py $(VENV) --celery='$(CELERY)' --named-python='$(NAMED_PYTHON)'
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv

$(COURSE): pyproject.toml $(UNFIT) | $(BIN)/uv
	$(INSTALL) --editable .
	@touch $@

$(EVERYTHING): pyproject.toml $(UNFIT) | $(BIN)/uv
	$(INSTALL) --compile-bytecode --editable ".[book,dev,hub]"
	@touch $@ $(COURSE)
