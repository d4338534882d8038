# The GPU kernels on host threads, for `make test`; and the whole check on a real GPU.
.PHONY: emulation gpu-build gpu-test gpu-sanitize gpu-memcheck gpu-racecheck gpu-bench gpu-check

test: emulation
emulation: build-test
	$(BIN)/python setup.py --quiet build_emulation

# These work offline, with a $(PYTHON) that has torch, CuPy, pybind11, pytest and pytest-benchmark.
GPU_ENV := env PYTHONPATH=pkg INFOBOTTLE_REQUIRE_GPU=1
GPU_PYTEST := $(GPU_ENV) $(PYTHON) -m pytest -q
GPU_ARCH = $(shell nvidia-smi --query-gpu=compute_cap --format=csv,noheader | tr -d . | sort -u)
GPU_WORKERS = $(shell $(PYTHON) -c 'import xdist; print("-n 6 -p no:benchmark")' 2>/dev/null)
# Each tensor is its own allocation, so that the sanitizer sees past its end.
SANITIZE := $(GPU_ENV) PYTORCH_NO_CUDA_MEMORY_CACHING=1 compute-sanitizer --error-exitcode 1 \
	--target-processes all --kernel-name kns=2ib4cuda

gpu-build:
	INFOBOTTLE_CUDA=1 INFOBOTTLE_CUDA_ARCHS="$(GPU_ARCH)" NVCCFLAGS="-lineinfo $$NVCCFLAGS" \
		$(PYTHON) setup.py --quiet build_ext --inplace --parallel 4

gpu-test: gpu-build
	$(GPU_PYTEST) -m gpu $(GPU_WORKERS) $(ARGS)

gpu-sanitize: gpu-memcheck gpu-racecheck
gpu-memcheck gpu-racecheck: gpu-%: gpu-build
	$(SANITIZE) --tool $* $(PYTHON) -m pytest -q -m "gpu and sanitize" -k "not cupy" $(ARGS)

gpu-bench: gpu-build
	$(GPU_PYTEST) bench/gpu $(ROUNDS) --benchmark-quiet --benchmark-json build/gpu-bench.json $(ARGS)
	$(PYTHON) bench/page.py build/gpu-bench.json

# The checks share the GPU; the benchmarks then have it to themselves.
gpu-check: gpu-build
	$(MAKE) --jobs --keep-going --output-sync --assume-old=gpu-build gpu-test gpu-sanitize
	$(MAKE) --assume-old=gpu-build gpu-bench
