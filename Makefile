# CELERY=5.2.7 runs any target on that Celery, in an environment of its own under .venvs/.
# NEWEST=1 does so on the newest release of every dependency, and not on constraints.txt.
PYTHON ?= python3
VENV ?= $(if $(CELERY),.venvs/celery-$(CELERY),$(if $(NEWEST),.venvs/newest,.venv))
BIN = $(VENV)/bin
# Tests often wait for a worker, so two cores have room for six.
PROCESSES ?= 6
SERIAL_PYTEST = $(BIN)/python -m pytest
PYTEST = $(SERIAL_PYTEST) -n $(PROCESSES) --dist loadscope --no-loadscope-reorder

PINS = $(if $(NEWEST),,$(if $(CELERY),$(VENV)/constraints.txt,constraints.txt))
# Nothing is compiled. onetimepass, which the hub needs, is pure Python and has no wheel.
UV_OPTIONS = --quiet --python $(BIN)/python --only-binary :all: --no-binary onetimepass
INSTALL = $(BIN)/uv pip install $(UV_OPTIONS) uv $(if $(CELERY),"celery==$(CELERY)") \
	$(if $(PINS),--constraints $(PINS) --build-constraints constraints.txt,--upgrade)

# A company's TLS proxy has its certificate in the system's store, and its index serves pip too.
export UV_SYSTEM_CERTS ?= 1
ifdef UV_DEFAULT_INDEX
export PIP_INDEX_URL ?= $(UV_DEFAULT_INDEX)
endif

# A learner waits only for the course, and not for what builds and checks it.
COURSE = $(VENV)/.installed-course
EVERYTHING = $(VENV)/.installed-everything
# These files are copied into the environment, even by an editable install.
EXTENSION = $(wildcard src/retrylab/notebook/labextension/static/*)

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
export RETRYLAB_POSTGRES_IMAGE = retrylab-stand-in
endif

.PHONY: help learn learn-docker doctor setup quick test test-browser test-slow test-twice \
	test-situations test-settings test-spawn test-notebooks test-versions test-project test-docker test-matrix \
	lint book record bench soak stand-in constraints

help:
	@sed -n 's/^\([a-z-]*\):.*## /\1|/p' Makefile | awk -F'|' '{printf "make %-16s %s\n", $$1, $$2}'

learn: $(COURSE) ## Install the course and open it in JupyterLab
	@$(BIN)/retrylab start $(ARGS)

learn-docker: $(COURSE) ## The same, with Redis and the worker in containers
	@$(BIN)/retrylab start --docker $(ARGS)

doctor: $(COURSE) ## Install the course, and send one task through a real worker
	@$(BIN)/retrylab doctor $(ARGS)

setup: $(EVERYTHING) ## Install the course, and what builds and checks it

# tests/tiers.py says which of these five runs each test.
quick: PROCESSES = 2
quick: $(EVERYTHING) ## Test the pure logic, the audit and the lessons' shape, and one real worker
	$(PYTEST) --tier quick $(ARGS)

test: $(EVERYTHING) ## Those, the worker's tests and the graders, and every stored output with nbval
	$(PYTEST) --tier test $(ARGS)

test-browser: PROCESSES = 4
test-browser: $(EVERYTHING) ## Test the site and JupyterLab in Chromium
	$(PYTEST) --tier browser $(ARGS)

test-slow: $(EVERYTHING) ## Test packaging, released copies, stacks, versions and the fault runs
	$(PYTEST) --tier slow $(ARGS)

test-twice: $(EVERYTHING) ## Run every cell of the lessons twice, and check the second output
	$(PYTEST) --tier twice $(ARGS)

test-situations: $(EVERYTHING) ## Grade each wrong answer in every situation, and not only in its own
	EVERY_SITUATION=1 $(PYTEST) tests/course/test_exercises.py::test_it_fails_for_the_intended_reason \
		$(ARGS)

test-settings: $(EVERYTHING) ## Take each line of the model task away in turn, on plain workers
	EVERY_SETTING=1 $(PYTEST) tests/faults/test_each_line.py $(ARGS)

# Each worker starts new interpreters, which leaves room for fewer notebooks at once.
test-spawn: PROCESSES = 3
test-spawn: $(EVERYTHING) ## Check the stored outputs with spawned processes, as on macOS
	RETRYLAB_START_METHOD=spawn $(PYTEST) $(NOTEBOOKS)

test-notebooks: $(EVERYTHING) ## Only check the stored outputs
	@$(BIN)/python tools/print_versions.py
	$(PYTEST) $(NOTEBOOKS)

test-versions: $(EVERYTHING) ## Only check the table of what differs between Celery versions
	@$(BIN)/python tools/print_versions.py
	$(SERIAL_PYTEST) tests/test_versions.py

test-project: $(EVERYTHING) ## Only test real_worker, in the test's own process
	$(SERIAL_PYTEST) tests/project/test_real_worker.py

test-docker: $(EVERYTHING) ## Test the containers, and every notebook on the containerised worker
	$(SERIAL_PYTEST) -rs tests/containers $(ARGS)

# `make test` and `make test-slow` have checked the pinned Celery.
PINNED_CELERY = $(shell sed -n 's/^celery==//p' constraints.txt)
MATRIX = $(NOTEBOOK_VERSIONS:%=notebooks/%) $(TABLE_VERSIONS:%=versions/%) project/5.2.7

test-matrix: ## Check the notebooks and the table on the other Celery versions
	@failed=; \
	for check in $(filter-out %/$(PINNED_CELERY),$(MATRIX)); do \
		$(MAKE) --no-print-directory test-$${check%/*} CELERY=$${check#*/} \
			|| failed="$$failed $$check"; \
	done; \
	if [ -n "$$failed" ]; then echo "Failed:$$failed"; exit 1; fi
	@echo "Passed: $(filter-out %/$(PINNED_CELERY),$(MATRIX))"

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

constraints: | $(BIN)/uv ## Pin new dependencies. ARGS=--upgrade also moves every pin to the newest
	$(BIN)/uv pip install $(UV_OPTIONS) --constraints constraints.txt packaging
	$(BIN)/python tools/pin.py $(ARGS)

# Celery 5.2 runs only on Python 3.11, so an environment with another does not count as made.
UNFIT = $(and $(filter 5.2 5.2.%,$(CELERY)),$(if $(wildcard $(VENV)/lib/python3.11),,unfit))
NAMED_PYTHON = $(if $(filter file,$(origin PYTHON)),,$(PYTHON))
.PHONY: unfit

# uv installs the course many times faster than pip, so pip only fetches uv.
$(BIN)/uv: $(UNFIT)
	@$(PYTHON) tools/make_venv.py $(VENV) --celery='$(CELERY)' --named-python='$(NAMED_PYTHON)' \
		$(if $(NEWEST),--untested-python)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt uv

# uv keeps each pin in its output file that suits this Celery, and replaces only the others.
$(VENV)/constraints.txt: constraints.txt pyproject.toml $(UNFIT) | $(BIN)/uv
	@cp constraints.txt $@.new
	echo "celery==$(CELERY)" | $(BIN)/uv pip compile $(UV_OPTIONS) --output-file $@.new \
		--no-header --no-annotate --all-extras --group installers pyproject.toml -
	@mv $@.new $@

$(COURSE): pyproject.toml $(EXTENSION) $(PINS) $(UNFIT) | $(BIN)/uv
	$(INSTALL) --editable .
	@touch $@

# One test uses it. It asks for an older Celery than the pinned one, and works on that all the same.
BATCHES = celery-batches==0.11

# The other environments run few of their modules, so compiling them all would waste minutes.
$(EVERYTHING): pyproject.toml $(EXTENSION) $(PINS) $(UNFIT) | $(BIN)/uv
	$(INSTALL) $(if $(filter .venv,$(VENV)),--compile-bytecode) --editable ".[book,dev,hub]"
	$(BIN)/uv pip install $(UV_OPTIONS) --no-deps $(BATCHES)
	@touch $@ $(COURSE)
