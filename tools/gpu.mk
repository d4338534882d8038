# The GPU kernels on host threads, for `make test`; and the whole check on a real GPU.
.PHONY: emulation gpu-build gpu-test gpu-sanitize gpu-bench gpu-check

test: emulation
emulation: build-test
	$(BIN)/python setup.py --quiet build_emulation

# These work offline, with a $(PYTHON) that has torch, CuPy, pybind11, pytest and pytest-benchmark.
GPU_PYTEST := env PYTHONPATH=pkg INFOBOTTLE_REQUIRE_GPU=1 $(PYTHON) -m pytest -q
GPU_ARCH = $(shell nvidia-smi --query-gpu=compute_cap --format=csv,noheader | tr -d . | sort -u)
# Each tensor is its own allocation, so that the sanitizer sees past its end.
SANITIZE := env PYTORCH_NO_CUDA_MEMORY_CACHING=1 compute-sanitizer --error-exitcode 1 \
	--target-processes all --kernel-name kns=2ib4cuda

gpu-build:
	INFOBOTTLE_CUDA=1 INFOBOTTLE_CUDA_ARCHS="$(GPU_ARCH)" NVCCFLAGS="-lineinfo $$NVCCFLAGS" \
		$(PYTHON) setup.py --quiet build_ext --inplace

gpu-test: gpu-build
	$(GPU_PYTEST) -m gpu $(ARGS)

gpu-sanitize: gpu-memcheck gpu-racecheck
gpu-memcheck gpu-racecheck: gpu-%: gpu-build
	$(SANITIZE) --tool $* $(GPU_PYTEST) -m "gpu and sanitize" -k "not cupy" $(ARGS)

gpu-bench: gpu-build
	$(GPU_PYTEST) bench/gpu --benchmark-disable $(ARGS)

# The checks share the GPU; the benchmarks then have it to themselves.
gpu-check: gpu-build
	$(MAKE) --jobs --keep-going --output-sync --assume-old=gpu-build gpu-test gpu-sanitize
	$(MAKE) --assume-old=gpu-build gpu-bench
