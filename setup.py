"""Builds the extensions. Files in csrc/cpu/kernels are compiled once per instruction set.

INFOBOTTLE_WERROR=1 turns warnings into errors. CXX, CXXFLAGS and LDFLAGS are honoured.
"""

import os
import platform
import shlex
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from glob import glob
from pathlib import Path

import pybind11
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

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
if os.environ.get("INFOBOTTLE_WERROR") == "1":
    FLAGS.append("-Werror")
FLAGS += shlex.split(os.environ.get("CXXFLAGS", ""))
PYTHON_FLAGS = ["-isystem", pybind11.get_include(), "-isystem", sysconfig.get_path("include")]


def compile_commands(source: str) -> dict[str, list[str]]:
    """The compiler commands for one source file, by the variant that each builds."""
    if source.startswith("csrc/cpu/kernels/"):
        return {
            name: [*CXX, *FLAGS, f"-DIB_ISA={name}", *flags.split()]
            for name, flags in INSTRUCTION_SETS.items()
        }
    if source.startswith("csrc/bind/"):
        return {"common": [*CXX, "-O2", *[f for f in FLAGS if f != "-O3"], *PYTHON_FLAGS]}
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


class Build(build_ext):
    """An incremental, parallel build with flags per file, which setuptools does not offer."""

    def build_extension(self, ext: Extension) -> None:
        order = ["common", *INSTRUCTION_SETS]
        jobs = [
            (source, command, Path(self.build_temp, variant, source).with_suffix(".o"))
            for variant in order
            for source in ext.sources
            if (command := compile_commands(source).get(variant))
        ]
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(lambda job: compile_if_stale(*job), jobs))
        output = Path(self.get_ext_fullpath(ext.name))
        output.parent.mkdir(parents=True, exist_ok=True)
        link = ["-shared", "-pthread", *ext.extra_link_args]
        if sys.platform == "darwin":
            link += ["-undefined", "dynamic_lookup"]
        link += shlex.split(os.environ.get("LDFLAGS", ""))
        subprocess.run([*CXX, *[job[2] for job in jobs], *link, "-o", output], check=True)


def sources(*patterns: str) -> list[str]:
    return sorted(name for pattern in patterns for name in glob(f"csrc/{pattern}"))


extensions = [
    Extension(
        "infobottle._native",
        sources("runtime/*.cpp", "cpu/*.cpp", "cpu/kernels/*.cpp", "bind/*.cpp"),
    )
]

setup(ext_modules=extensions, cmdclass={"build_ext": Build})
