PYTHON ?= python3
BIN := .venv/bin
# uv takes its index from its own variable, not pip's.
UV := $(if $(PIP_INDEX_URL),UV_DEFAULT_INDEX="$${UV_DEFAULT_INDEX:-$$PIP_INDEX_URL}") $(BIN)/uv
COMPILE := $(UV) pip compile --quiet --python-version 3.11 --no-header --no-annotate
FAMILIES := $(patsubst %/env.py,%,$(wildcard environments/*/env.py _template/env.py))

MAKEFLAGS += --no-print-directory
.PHONY: install demo test proof soak lint bench bench-peers base-image lock

install: .venv/.installed

demo: install
	$(BIN)/kinitro eval metaworld/reach-v3 metaworld/pick-place-v3 metaworld/door-open-v3 \
		metaworld/drawer-open-v3 metaworld/hammer-v3 --policy expert --episodes 10

test: .venv/.dev
	@# Once, or each test process would compile the renderer's kernels itself.
	$(BIN)/python -m kinitro.render.fast
	$(BIN)/pytest -n 3 --dist loadfile $(ARGS)

proof: .venv/.dev
	$(BIN)/pytest -m proof --timeout 7200 $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy kinitro benchmarks scripts
	@# One at a time, since each has a module named env or policy.
	for folder in $(FAMILIES) examples/*/; do $(BIN)/mypy $$folder || exit 1; done
	$(BIN)/lint-imports

bench: .venv/.dev
	$(BIN)/python -m benchmarks $(ARGS)

bench-peers: .venv/.dev
	$(BIN)/python -m benchmarks.peers $(ARGS)

soak: .venv/.dev
	unshare --mount $(BIN)/python -m scripts.soak $(ARGS)

base-image:
	@scripts/base-image.sh

# Keeps the present pins where it can. ARGS=--upgrade moves them.
lock: $(BIN)/uv
	for family in $(FAMILIES); do \
		$(COMPILE) $(ARGS) $$family/requirements.in kinitro/worker/requirements.txt \
			-o $$family/requirements.txt || exit 1; \
	done
	$(COMPILE) $(ARGS) pyproject.toml --all-extras --group dev \
		$(FAMILIES:%=-c %/requirements.txt) -o requirements.lock

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet $$(grep '^uv==' requirements.lock)

.venv/.installed: pyproject.toml requirements.lock | $(BIN)/uv
	$(UV) pip install --quiet --compile-bytecode --python .venv -c requirements.lock -e .
	@touch $@

.venv/.dev: .venv/.installed
	$(UV) pip install --quiet --python .venv -r requirements.lock
	@touch $@
