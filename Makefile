# Each target makes the environment it needs, in .venv.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
LOWEST ?= build/lowest
# make bench TEACHER=folder uses those Bomberman pickles instead of simulated ones.
BENCH_FLAGS := $(if $(TEACHER),--teacher $(TEACHER))

.PHONY: demo test test-lowest soak lint api bench release-check clean

demo: $(VENV)/.train
	$(BIN)/python examples/demo.py build/demo

test: $(VENV)/.test
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

# The tests on exactly the lower bounds of pyproject.toml, in an environment of their own. Its torch takes 5 GB.
# poke-env asks for NumPy 2, so it comes last and is overruled: the rest is to be tested on NumPy 1.
test-lowest: $(VENV)/.release
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python $(LOWEST)
	grep -oE '"[][A-Za-z0-9_-]+>=[0-9.]+"' pyproject.toml | sed -E 's/"|\[.*\]//g; s/>=/==/' > $(LOWEST)/bounds.txt
	echo poke-env > $(LOWEST)/later.txt
	$(BIN)/uv pip install --quiet --python $(LOWEST) --constraint $(LOWEST)/bounds.txt \
		--excludes $(LOWEST)/later.txt --editable '.[test]'
	$(BIN)/uv pip install --quiet --python $(LOWEST) --override $(LOWEST)/bounds.txt poke-env==0.15.0
	OMP_NUM_THREADS=1 NUMBA_CACHE_DIR=$(abspath $(LOWEST))/numba \
		$(LOWEST)/bin/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

# The tests that search, at length and from new seeds.
soak: $(VENV)/.test
	OMP_NUM_THREADS=1 $(BIN)/pytest -m soak --hypothesis-profile soak --numprocesses auto --maxprocesses 4

lint: $(VENV)/.test $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

api: $(VENV)/.test
	$(BIN)/python -m scripts.api

bench: $(VENV)/.bench
	$(BIN)/python -m benchmarks.converting $(BENCH_FLAGS)
	$(BIN)/python -m benchmarks.transitions
	$(BIN)/python -m benchmarks.pictures
	$(BIN)/python -m benchmarks.store $(BENCH_FLAGS)
	$(BIN)/python -m benchmarks.loading.compare $(BENCH_FLAGS) --chart build/bench/loading.png
	$(BIN)/python -m benchmarks.loading.atari
	$(BIN)/python -m benchmarks.loading.cameras
	$(BIN)/python -m benchmarks.loading.first_batch $(BENCH_FLAGS)
	$(BIN)/python -m benchmarks.loading.sampling $(BENCH_FLAGS)
	$(BIN)/python -m benchmarks.loading.scale $(BENCH_FLAGS)

# The git URL gives what is committed, and the wheel what is in the checkout.
release-check: $(VENV)/.test $(VENV)/.release
	$(BIN)/python -m tests.manual.release_check

clean:
	rm -rf $(VENV) build dist

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# A stamp for each extra that has been installed.
$(addprefix $(VENV)/.,train test lint bench release): $(VENV)/.%: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[$*]'
	touch $@
