PYTHON ?= python3
BIN := .venv/bin
export PATH := $(CURDIR)/.tools/bin:$(CURDIR)/$(BIN):$(PATH)

.PHONY: demo quick test lint tools gitea gitea-tools stacks constraints

demo: .venv/.ready
	$(BIN)/nextstate demo

QUICK := tests/core/test_edits.py tests/rules tests/faults/test_calls.py tests/agents/test_verifier.py \
	tests/agents/test_tables.py tests/domains/test_records.py tests/sim/test_model_steps.py tests/traces/test_secrets.py

quick: .venv/.ready
	$(BIN)/pytest --quiet $(QUICK)

test: .venv/.ready
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

lint: .venv/.ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/.ready: pyproject.toml constraints.txt
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "nextstate needs Python 3.11 or newer: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -c constraints.txt torch
	$(BIN)/pip install --quiet -c constraints.txt -e '.[train,real,gym,ray,dev]'
	touch $@

# Other people's programs, for the tests and benchmarks that run against them. Needs npm and micromamba.
TOOLS := llama-server mcp-server-memory mcp-server-filesystem mcp-server-sqlite json-server

tools: $(addprefix .tools/bin/,$(TOOLS)) .venv/.ready
	$(BIN)/pip install --quiet --no-deps bfcl-eval==2026.3.23 miniwob==1.1.0

.tools/bin/llama-server:
	micromamba create --yes --quiet --prefix $(CURDIR)/.tools/llama -c conda-forge 'llama.cpp=*=cpu*'
	mkdir -p .tools/bin && ln -sf ../llama/bin/llama-server $@

.tools/bin/mcp-server-memory:
	npm install --silent --prefix .tools/npm @modelcontextprotocol/server-memory@2026.8.31
	mkdir -p .tools/bin && ln -sf ../npm/node_modules/.bin/mcp-server-memory $@

.tools/bin/mcp-server-filesystem:
	npm install --silent --save-exact --prefix .tools/filesystem @modelcontextprotocol/server-filesystem@2026.8.31
	mkdir -p .tools/bin && ln -sf ../filesystem/node_modules/.bin/mcp-server-filesystem $@

.tools/bin/json-server:
	npm install --silent --save-exact --prefix .tools/json-server json-server@0.17.4
	mkdir -p .tools/bin && ln -sf ../json-server/node_modules/.bin/json-server $@

# This server crashes on mcp 2, so it gets an environment of its own.
.tools/bin/mcp-server-sqlite:
	$(PYTHON) -m venv .tools/sqlite
	.tools/sqlite/bin/pip install --quiet mcp-server-sqlite==2025.4.25 mcp==1.30.0
	mkdir -p .tools/bin && ln -sf ../sqlite/bin/mcp-server-sqlite $@

# Real Gitea on loopback, for `python -m benchmarks.gitea`. It is outside CI.
gitea: .tools/gitea/bin/gitea .venv/.ready
	$(BIN)/python -m benchmarks.gitea serve

# All that this benchmark needs: Gitea, a client library for it, and Prism to compare with.
gitea-tools: .tools/gitea/bin/gitea .tools/py-gitea/gitea .tools/prism/node_modules/.bin/prism

.tools/gitea/bin/gitea:
	micromamba create --yes --quiet --prefix $(CURDIR)/.tools/gitea -c conda-forge gitea=1.25.5

.tools/py-gitea/gitea: | .venv/.ready
	$(BIN)/pip install --quiet --no-warn-conflicts --target .tools/py-gitea py-gitea==0.2.10

# Prism needs a recent Node. Its telemetry is an install script, so no such script is run.
.tools/prism/node_modules/.bin/prism:
	micromamba create --yes --quiet --prefix $(CURDIR)/.tools/prism-node -c conda-forge nodejs=24
	PATH="$(CURDIR)/.tools/prism-node/bin:$$PATH" SCARF_ANALYTICS=false \
		npm install --silent --save-exact --ignore-scripts --prefix .tools/prism @stoplight/prism-cli@5.16.0

# Libraries whose pins clash with ours and with each other's. Each gets an environment, outside CI.
STACK_swift := ms-swift==4.6.0 -e .
STACK_llama-factory := llamafactory==0.9.5
STACK_verl := verl==0.9.1 cachetools fastapi -e .
STACK_openenv := openenv==0.10.0

stacks: $(patsubst %,.tools/stacks/%/.ready,swift llama-factory verl openenv)
	$(BIN)/pytest tests/stacks/check_*.py

.tools/stacks/%/.ready: | .venv/.ready
	$(BIN)/pip install --quiet uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(@D)
	grep '^torch==' constraints.txt | $(BIN)/uv pip install --quiet --python $(@D) -c - $(STACK_$*) \
		$(addprefix --find-links ,$(PIP_FIND_LINKS))
	touch $@

constraints:
	{ head -1 constraints.txt; $(BIN)/pip freeze --exclude-editable --exclude bfcl-eval --exclude miniwob --exclude uv | sed 's/+cpu$$//'; } > constraints.new
	mv constraints.new constraints.txt
