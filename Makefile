PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo quick test lint wheel docs site notebooks bench

demo: .venv/base  ## Install, build the made-up sample, and check three of its organizations
	$(BIN)/bmfkit run --sample
	$(BIN)/bmfkit check 07-0000002 07-0000061 07-0000902 --root sample

quick: .venv/dev  ## The tests that are not marked slow, in about a minute
	$(BIN)/pytest -n auto -m "not slow"

test: .venv/dev  ## Every test. Those on real files need BMFKIT_REAL_DATA
	$(BIN)/pytest -n auto

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

wheel: .venv/base  ## Build a wheel, install it afresh, and run it from another folder
	rm -rf dist && $(BIN)/pip wheel --quiet --no-deps --wheel-dir dist .
	away=$$(mktemp -d) && trap 'rm -rf "$$away"' EXIT && $(PYTHON) -m venv "$$away/venv" && \
		"$$away/venv/bin/pip" install --quiet dist/*.whl && cd "$$away" && venv/bin/bmfkit run --sample && \
		venv/bin/bmfkit count --by kind --root sample && venv/bin/bmfkit check 07-0000002 --html check.html --root sample

docs: .venv/dev  ## Refresh the generated tables and the output of each example. PAGES=... limits it to some pages
	$(BIN)/python tools/generate_docs.py $(PAGES)

site: .venv/dev  ## Build the manual in site/. A broken link or a page that is not in the navigation is an error
	$(BIN)/mkdocs build --strict

notebooks: .venv/dev  ## Run the notebooks, and save their outputs
	$(BIN)/jupyter execute --inplace notebooks/*.ipynb

bench: .venv/bench  ## Needs BMFKIT_REAL_DATA
	$(BIN)/python benchmarks/speed.py
	$(BIN)/python benchmarks/search_quality.py
	$(BIN)/python benchmarks/match_quality.py

.venv/base: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/dev .venv/bench: .venv/base
	$(BIN)/pip install --quiet --editable '.[$(@F)]'
	touch $@
