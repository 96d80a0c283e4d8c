PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test oldest lint docs picture bench apps tools

demo: .venv/installed
	$(BIN)/lark-trio demo

test: .venv/installed-dev tools
	$(BIN)/pytest -n 3 --dist worksteal $(ARGS)

# The tests on the lowest version that pyproject.toml allows of Python and of each dependency.
oldest: tools
	python3.10 -m venv --clear build/oldest
	sed '/^dev = /,$$d' pyproject.toml | grep -oE '[a-z0-9-]+>=[0-9.]+' | sed 's/>=/==/' \
	  > build/oldest/pins.txt
	build/oldest/bin/pip install --quiet --constraint build/oldest/pins.txt --editable '.[dev]'
	build/oldest/bin/pytest -n 3 --dist worksteal $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict lark_trio pytest_lark_trio.py

docs: .venv/installed-dev
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env docs build/docs

picture: .venv/installed-dev
	$(BIN)/python docs/chat_picture.py
	$(BIN)/python docs/browser_picture.py

bench: .venv/installed-dev tools
	$(BIN)/python -m benchmarks $(ARGS)

apps: | $(BIN)/pip
	$(BIN)/python -m apps $(ARGS)

tools:
	sh .ci/tools

# Debian's Python can have pip and yet no working venv module.
$(BIN)/pip:
	$(PYTHON) -m venv .venv || { \
	  $(PYTHON) -m pip install --quiet --target .tools/virtualenv virtualenv && \
	  PYTHONPATH=.tools/virtualenv $(PYTHON) -m virtualenv --clear .venv; }

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@ .venv/installed
