# With only Python 3.11+ and make on the machine, each target sets up what it needs.
PYTHON ?= python3
PYTEST = .venv/bin/pytest -n auto --maxprocesses 4 --dist loadfile

.PHONY: demo test test-heavy lint bench clean

demo: .venv-demo/ready
	.venv-demo/bin/python examples/langgraph_team.py

test: .venv/ready
	$(PYTEST) -m "not heavy"

test-heavy: .venv/ready
	$(PYTEST) -m heavy

lint: .venv/ready
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports --no-cache

bench: .venv/ready
	.venv/bin/uv pip install --quiet --python .venv/bin/python -c constraints.txt -e ".[bench]"
	.venv/bin/python -m benchmarks

clean:
	rm -rf .venv .venv-demo

# The demo has an environment of its own, so that it need not wait for every framework.
.venv-demo/ready: EXTRA = langchain
.venv/ready: EXTRA = dev
.venv-demo/ready .venv/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check -c constraints.txt uv
	$(@D)/bin/uv pip install --quiet --compile-bytecode --python $(@D)/bin/python \
		-c constraints.txt -e ".[$(EXTRA)]"
	touch $@
