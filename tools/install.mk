# The sdist and the wheel, and the check that they install and run elsewhere.
.PHONY: dist check-install

# The wheel is built from the sdist, offline. auditwheel then tags it for every Linux that it fits.
dist: $(VENV)/has-test
	$(PIP) auditwheel patchelf
	rm -rf dist
	$(BIN)/python -m build --no-isolation
	PATH="$(abspath $(BIN)):$$PATH" auditwheel repair --wheel-dir dist dist/*-linux_*.whl
	rm dist/*-linux_*.whl

# On Debian this needs: apt-get install clang qemu-user g++-aarch64-linux-gnu
check-install: export NVCC := no-nvcc
check-install: export CUDA_HOME := /nonexistent
check-install: export INFOBOTTLE_CUDA := auto
check-install: dist
	PYTHON=$(abspath $(BIN))/python tools/check_install.sh $(ARGS)
