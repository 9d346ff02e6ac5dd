PYTHON ?= python3
UV := .tools/bin/uv
BIN := .venv/bin

.PHONY: run test test-lowest lint benchmark install

run: install  ## The demo, on config.toml
	$(BIN)/prevmon demo -c config.toml

test: install
	$(BIN)/pytest -n 3 --dist loadfile --no-loadscope-reorder

test-lowest: .venv-lowest/.installed
	.venv-lowest/bin/pytest -q --disable-warnings @tests/lowest.txt

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv-bench/.installed
	.venv-bench/bin/python -m benchmarks.speed

install: .venv/.installed

.venv-bench/.installed: uv.lock benchmarks/requirements.txt benchmarks/overrides.txt | $(UV)
	UV_PROJECT_ENVIRONMENT=.venv-bench $(UV) sync --quiet --frozen --all-extras --python $(PYTHON)
	$(UV) pip install --quiet --python .venv-bench -r benchmarks/requirements.txt \
		--override benchmarks/overrides.txt
	touch $@

# The second install adds the tools of the tests, and leaves what is there as it is.
.venv-lowest/.installed: pyproject.toml | $(UV)
	$(UV) venv --quiet --clear --python $(PYTHON) .venv-lowest
	$(UV) pip install --quiet --python .venv-lowest --no-compile-bytecode \
		--resolution lowest-direct --all-extras -r pyproject.toml -e .
	$(UV) pip install --quiet --python .venv-lowest --no-compile-bytecode \
		hypothesis openpyxl playwright pytest pytest-timeout pyyaml
	touch $@

.venv/.installed: pyproject.toml uv.lock | $(UV)
	$(UV) sync --quiet --frozen --all-extras --python $(PYTHON)
	$(BIN)/python -m compileall -q monitor
	touch $@

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet uv
