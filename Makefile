PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
CONSTRAINTS ?= constraints.txt
PIP := $(BIN)/python -m pip install --quiet -c $(CONSTRAINTS)
# A process for each core, up to four. BLAS gets one thread in each, or they would crowd each other.
PYTEST := env OMP_NUM_THREADS=1 $(BIN)/python -m pytest -q --numprocesses auto --maxprocesses 4 \
	--dist worksteal -p no:benchmark
# OpenBLAS workarounds that some machines set slow NumPy, which would flatter our ratios.
FAIR := env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE
# Half a second of rounds, and at least three. A round repeats a tiny call for 2 ms.
ROUNDS := --benchmark-max-time 0.5 --benchmark-min-rounds 3 --benchmark-min-time 0.002
BENCH := $(FAIR) $(BIN)/python -m pytest bench --ignore bench/gpu $(ROUNDS)
# nvcc takes minutes, which is wasted where there is no GPU.
export INFOBOTTLE_CUDA ?= $(if $(shell command -v nvidia-smi),auto,0)

.PHONY: demo test test-lowest lint docs bench bench-compare bench-page clean

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# One stamp for each extra that has been installed.
.PRECIOUS: $(VENV)/has-%
$(VENV)/has-%: pyproject.toml $(CONSTRAINTS) | $(BIN)/python
	$(PIP) "setuptools>=77.0.3" "pybind11>=2.13" "Cython>=3.0"
	$(PIP) --no-build-isolation --editable ".[$*]"
	touch $@

build-%: $(VENV)/has-%
	$(BIN)/python setup.py --quiet build_ext --inplace

demo: build-pricing
	$(BIN)/infobottle demo --out out/demo

test: build-test
	$(PYTEST)
	for isa in $$($(BIN)/python -c 'import infobottle as ib; print(*ib.build_info().instruction_sets[:-1])'); do \
		INFOBOTTLE_ISA=$$isa $(PYTEST) -m kernel || exit; \
	done

# The tests again, in an environment that pins each `>=` of pyproject.toml to its bound.
test-lowest: build/lowest.txt
	$(MAKE) test VENV=build/lowest CONSTRAINTS=$<

build/lowest.txt: pyproject.toml
	mkdir -p build
	tr '"' '\n' < $< | sed -nE 's/^([A-Za-z0-9-]+)>=([0-9.]+)$$/\1==\2/p' | sort -u > $@

lint: $(VENV)/has-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# mkdocstrings reads the source as text, so the site needs no compiler.
$(VENV)/has-mkdocs: | $(BIN)/python
	$(PIP) "mkdocs>=1.6,<2" "mkdocstrings[python]" ruff
	touch $@

docs: $(VENV)/has-mkdocs
	rm -rf build/manual
	mkdir -p build/manual/pkg/infobottle
	cp -R README.md CHANGELOG.md docs examples build/manual
	cp pkg/infobottle/capi.pxd build/manual/pkg/infobottle
	PATH="$(abspath $(BIN)):$$PATH" mkdocs build

bench: build-bench
	$(BENCH) -m "not long" --benchmark-quiet --benchmark-json build/bench.json $(ARGS)
	$(BIN)/python bench/page.py build/bench.json

# Our side alone, beside the run that was last saved in .benchmarks.
bench-compare: build-bench
	$(BENCH) -m "not long and not baseline" --benchmark-autosave --benchmark-compare \
		--benchmark-columns min,median,rounds --benchmark-name short $(ARGS)

bench-page: build-bench
	$(BENCH) --benchmark-quiet --benchmark-json build/bench.json
	$(BIN)/python bench/page.py build/bench.json docs/benchmarks.md

clean:
	rm -rf build dist pkg/*.egg-info pkg/infobottle/*.so tests/emulation/*.so

-include $(wildcard tools/*.mk)
