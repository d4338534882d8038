PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet -c constraints.txt
# OpenBLAS workarounds that some machines set slow NumPy, which would flatter our ratios.
FAIR := env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE
# Half a second of rounds, and at least three. A round repeats a tiny call for 2 ms.
ROUNDS := --benchmark-max-time 0.5 --benchmark-min-rounds 3 --benchmark-min-time 0.002
BENCH := $(FAIR) $(BIN)/python -m pytest bench --ignore bench/gpu $(ROUNDS)
# nvcc takes minutes, which is wasted where there is no GPU.
export INFOBOTTLE_CUDA ?= $(if $(shell command -v nvidia-smi),auto,0)

.PHONY: demo test lint bench bench-compare bench-page clean

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# One stamp for each extra that has been installed.
.PRECIOUS: $(VENV)/has-%
$(VENV)/has-%: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) "setuptools>=77" "pybind11>=2.13" "Cython>=3.0"
	$(PIP) --no-build-isolation --editable ".[$*]"
	touch $@

build-%: $(VENV)/has-%
	$(BIN)/python setup.py --quiet build_ext --inplace

demo: build-pricing
	$(BIN)/infobottle demo --out out/demo

test: build-test
	$(BIN)/python -m pytest
	for isa in $$($(BIN)/python -c 'import infobottle as ib; print(*ib.build_info().instruction_sets[:-1])'); do \
		INFOBOTTLE_ISA=$$isa $(BIN)/python -m pytest -q -m kernel || exit; \
	done

lint: $(VENV)/has-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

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
