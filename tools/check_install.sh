#!/usr/bin/env bash
# Installs what `make dist` built, and the last commit, into clean environments outside the checkout
# and runs the kernels there. Arguments pick among the steps; by default all of them run.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
wheel=$(echo "$root"/dist/*.whl)
sdist=$(echo "$root"/dist/*.tar.gz)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
unset PYTHONPATH
export INFOBOTTLE_WERROR=1

# install ENVIRONMENT ARGUMENTS...
install() {
  [[ -d $1 ]] || "$PYTHON" -m venv --without-pip "$1"
  "$PYTHON" -m pip --python "$1/bin/python" install --quiet --no-compile \
    -c "$root/constraints.txt" "${@:2}"
}

run_kernels() {
  "$1/bin/python" "$root/tools/run_kernels.py" "${@:2}"
}

check_wheel() {
  install wheel "$wheel"
  run_kernels wheel --numba
}

check_sdist() {
  install sdist "$sdist"
  run_kernels sdist --numba
}

check_git() {
  install git "git+file://$root@$(git -C "$root" rev-parse HEAD)"
  run_kernels git --numba
}

check_demo() {
  install demo "$wheel[pricing]"
  demo/bin/infobottle demo --out demo-out
}

check_clang() {
  CXX=clang++ "$PYTHON" -m pip wheel --quiet --no-index --no-build-isolation --no-deps \
    --no-cache-dir --wheel-dir clang-dist "$sdist"
  install clang clang-dist/*.whl
  run_kernels clang
}

# Nehalem has no AVX, and is the oldest processor that NumPy supports.
check_without_avx() {
  install wheel "$wheel"
  "$PYTHON" "$root/tools/check_symbols.py" wheel/lib/*/site-packages/infobottle/_native.*.so
  qemu-x86_64 -cpu Nehalem wheel/bin/python "$root/tools/run_kernels.py" --only baseline
}

# The bindings are only parsed, against this machine's Python headers.
check_aarch64() {
  local compile=(aarch64-linux-gnu-g++ -std=c++17 -O2 -fopenmp-simd -Wall -Wextra -Werror
    -DIB_ISA=baseline -I"$root/csrc")
  # shellcheck disable=SC2046
  "${compile[@]}" -fsyntax-only $("$PYTHON" -m pybind11 --includes | sed 's/-I\//-isystem \//g') \
    "$root"/csrc/bind/cpu/*.cpp
  "${compile[@]}" -static -pthread -o races "$root/tests/native/races.cpp" \
    $(find "$root/csrc" -name '*.cpp' -not -path '*/bind/*')
  qemu-aarch64 races
}

for step in ${*:-wheel without_avx sdist git clang aarch64 demo}; do
  echo "== $step"
  "check_$step"
done
echo "Every step passed."
