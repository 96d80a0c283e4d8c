PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint docs picture bench apps tools

demo: .venv/installed
	$(BIN)/lark-trio demo

test: .venv/installed-dev tools
	$(BIN)/pytest -n 3 $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict lark_trio pytest_lark_trio.py

docs: .venv/installed-dev
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env docs build/docs

picture: .venv/installed-dev
	$(BIN)/python docs/chat_picture.py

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
