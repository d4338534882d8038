"""Builds the extensions. Files in a topic's simd folder are compiled once per instruction set.

INFOBOTTLE_WERROR=1 turns warnings into errors. CXX, CXXFLAGS and LDFLAGS are honoured.
INFOBOTTLE_CUDA=auto builds the GPU extension if nvcc can; 1 insists on it, and 0 leaves it out.
INFOBOTTLE_CUDA_ARCHS lists compute capabilities, "80 90" by default. NVCC and NVCCFLAGS are
honoured. `python setup.py build_emulation` compiles the GPU kernels for the host, for the tests.
"""

import os
import platform
import shlex
import shutil
import subprocess
import sys
import sysconfig
import threading
from concurrent.futures import ThreadPoolExecutor
from glob import glob
from pathlib import Path

import pybind11
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError

if sys.platform == "win32":
    sys.exit("infobottle does not build on Windows. Install it inside WSL, which runs Linux there.")

# Oldest first: the linker keeps the first copy of an inline function, which must run anywhere.
INSTRUCTION_SETS = {"baseline": ""}
if platform.machine() == "x86_64":
    INSTRUCTION_SETS["avx2"] = "-mavx2 -mfma -mpopcnt"
    INSTRUCTION_SETS["avx512"] = (
        "-mavx512f -mavx512dq -mavx512vl -mavx512bw -mfma -mpopcnt -mprefer-vector-width=512"
    )

CXX = shlex.split(os.environ.get("CXX", "c++"))
# No -ffast-math: these let loops vectorise and leave NaN, infinity and rounding order intact.
FLAGS = shlex.split(
    "-std=c++17 -O3 -fPIC -pthread -fvisibility=hidden -fopenmp-simd -ffp-contract=fast "
    "-fno-math-errno -fno-trapping-math -Wall -Wextra -Icsrc"
)
STRICT = os.environ.get("INFOBOTTLE_WERROR") == "1"
if STRICT:
    FLAGS.append("-Werror")
FLAGS += shlex.split(os.environ.get("CXXFLAGS", ""))
# Without NDEBUG, pybind11 checks for the GIL at every change of a reference count.
PYTHON_FLAGS = ["-DNDEBUG", "-isystem", pybind11.get_include()]
PYTHON_FLAGS += ["-isystem", sysconfig.get_path("include")]

CUDA = os.environ.get("INFOBOTTLE_CUDA", "auto")
if CUDA not in ("auto", "1", "0"):
    sys.exit(f"INFOBOTTLE_CUDA is {CUDA!r}; it must be auto, 1 or 0.")
NVCC = shutil.which(os.environ.get("NVCC", "nvcc")) or shutil.which(
    Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "bin/nvcc").as_posix()
)
if CUDA == "1" and not NVCC:
    sys.exit("INFOBOTTLE_CUDA is 1, but there is no nvcc; put it on PATH, or set CUDA_HOME.")
# NVIDIA writes a compute capability as 8.6, and nvcc as 86.
ARCHS = sorted(os.environ.get("INFOBOTTLE_CUDA_ARCHS", "80 90").replace(".", "").split(), key=int)
NVCC_FLAGS = [
    *shlex.split("-std=c++17 -O3 -Icsrc --expt-relaxed-constexpr --threads 0"),
    "-Xcompiler=-fPIC,-fvisibility=hidden,-Wall,-Wextra",
    *[f"-gencode=arch=compute_{arch},code=sm_{arch}" for arch in ARCHS],
    f"-gencode=arch=compute_{ARCHS[-1]},code=compute_{ARCHS[-1]}",  # PTX, for newer GPUs
    *(["-Werror=all-warnings"] if STRICT else []),
    *shlex.split(os.environ.get("NVCCFLAGS", "")),
]
# Fibres jump between stacks, which the checked longjmp of _FORTIFY_SOURCE refuses.
EMULATION_FLAGS = shlex.split(
    "-O1 -U_FORTIFY_SOURCE -fno-strict-aliasing -Wno-unknown-pragmas -Wno-maybe-uninitialized "
    "-include tests/emulation/cuda.hpp -x c++"
)


def compile_commands(source: str, emulated: bool) -> dict[str, list[str]]:
    """The compiler commands for one source file, by the variant that each builds."""
    if emulated and (source.endswith(".cu") or source.startswith("tests/")):
        return {"emulated": [*CXX, *FLAGS, *EMULATION_FLAGS]}
    if source.endswith(".cu"):
        return {"cuda": [str(NVCC), *NVCC_FLAGS]}
    if Path(source).parent.name == "simd":
        return {
            name: [*CXX, *FLAGS, f"-DIB_ISA={name}", *flags.split()]
            for name, flags in INSTRUCTION_SETS.items()
        }
    if source.startswith("csrc/bind/"):
        return {"common": [*CXX, "-O2", *[f for f in FLAGS if f != "-O3"], *PYTHON_FLAGS]}
    if not source.startswith("csrc/"):  # Cython's output, whose warnings are not ours to mend
        return {"common": [*CXX, *FLAGS, "-O1", "-w", *PYTHON_FLAGS]}
    return {"common": [*CXX, *FLAGS]}


def compile_if_stale(source: str, command: list[str], target: Path) -> None:
    """Compile unless the command and every included file are as they were last time."""
    depends, stamp = target.with_suffix(".d"), target.with_suffix(".command")
    if target.exists() and stamp.exists() and stamp.read_text() == shlex.join(command):
        inputs = depends.read_text().replace("\\\n", " ").partition(":")[2].split()
        built = target.stat().st_mtime
        if all(os.path.exists(name) and os.path.getmtime(name) < built for name in inputs):
            return
    target.parent.mkdir(parents=True, exist_ok=True)
    stamp.unlink(missing_ok=True)
    print("compiling", target, flush=True)
    subprocess.run([*command, "-MMD", "-MF", depends, "-c", source, "-o", target], check=True)
    stamp.write_text(shlex.join(command))


# `build_ext --parallel` builds the extensions side by side, and two of them share the thread pool.
LOCKS: dict[Path, threading.Lock] = {}


def compile_alone(job: tuple[str, list[str], Path]) -> None:
    with LOCKS.setdefault(job[2], threading.Lock()):
        compile_if_stale(*job)


class Build(build_ext):
    """An incremental, parallel build with flags per file, which setuptools does not offer."""

    def run(self) -> None:
        # pip would compile an editable install in a temporary folder, and `make` all over again.
        if self.inplace or self.editable_mode:
            self.build_temp = "build/inplace"
        super().run()

    def build_extension(self, ext: Extension) -> None:
        files = ext.sources
        if files[0].endswith(".pyx"):
            files = cythonize([ext], build_dir=self.build_temp, include_path=["pkg"])[0].sources
        try:
            self.make(files, Path(self.get_ext_fullpath(ext.name)))
        except subprocess.CalledProcessError as error:
            raise CompileError(f"{shlex.join(map(str, error.cmd))} failed") from None

    def make(self, files: list[str], output: Path, emulated: bool = False) -> None:
        jobs = [
            (source, command, Path(self.build_temp, variant, source).with_suffix(".o"))
            for variant in ["cuda", "emulated", "common", *INSTRUCTION_SETS]
            for source in files
            if (command := compile_commands(source, emulated).get(variant))
        ]
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(compile_alone, jobs))
        output.parent.mkdir(parents=True, exist_ok=True)
        if jobs[0][1][0] == NVCC:
            # The runtime is linked statically and hidden, so it never meets torch's or CuPy's.
            link = [NVCC, "--no-device-link", "--cudart=static", "-Xlinker=--exclude-libs,ALL"]
        else:
            link = [*CXX, "-pthread", *shlex.split(os.environ.get("LDFLAGS", ""))]
        if sys.platform == "darwin":
            link += ["-undefined", "dynamic_lookup"]
        subprocess.run([*link, "-shared", *[job[2] for job in jobs], "-o", output], check=True)


class BuildEmulation(Build):
    description = "compile the GPU kernels for the host, into tests/emulation"

    def run(self) -> None:
        output = Path("tests/emulation", self.get_ext_filename("_cuda"))
        self.make([*CUDA_SOURCES, *glob("tests/emulation/*.cpp")], output, emulated=True)


def sources(*patterns: str) -> list[str]:
    return sorted(name for pattern in patterns for name in glob(f"csrc/{pattern}"))


extensions = [
    Extension(
        "infobottle._native",
        sources("*/cpu/*.cpp", "*/cpu/*/*.cpp", "*/simd/*.cpp", "capi/*.cpp"),
    ),
    Extension("infobottle.capi", ["pkg/infobottle/capi.pyx"], language="c++"),
]
CUDA_SOURCES = sources(
    "*/cuda/*.cu", "bind/cuda/*.cpp", "common/cpu/thread_pool.cpp", "common/cpu/limits.cpp"
)
if NVCC and CUDA != "0":
    optional = CUDA == "auto" and not STRICT
    extensions.append(Extension("infobottle._cuda", CUDA_SOURCES, optional=optional))

setup(ext_modules=extensions, cmdclass={"build_ext": Build, "build_emulation": BuildEmulation})
