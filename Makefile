PYTHON ?= python3
BIN := .venv/bin

.PHONY: leaderboard test docs

leaderboard: .venv/installed
	@$(BIN)/beam-align leaderboard

# mypy cannot follow an editable install, so it reads the packages through links under their installed names.
test: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	mkdir -p build/typecheck/beam_align
	ln -sfn ../../beam_env build/typecheck/beam_env
	for package in agents baselines experiments; do ln -sfn ../../../$$package build/typecheck/beam_align/$$package; done
	cd build/typecheck && ../../$(BIN)/mypy --config-file ../../pyproject.toml -p beam_env -p beam_align
	$(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal

docs: .venv/installed
	$(BIN)/python docs/refresh.py

.venv/installed: pyproject.toml
	$(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
