"""Builds a Cython module against the installed C API, as a user would."""

import importlib.util
import os
import shutil
import subprocess
import sys


def build_module(source, folder, flags="-O0 -g0"):
    shutil.copy(source, folder)
    command = [sys.executable, "-m", "Cython.Build.Cythonize", "-i", "-q", source.name]
    subprocess.run(command, cwd=folder, env=os.environ | {"CFLAGS": flags}, check=True)
    (library,) = folder.glob(f"{source.stem}.*.so")
    spec = importlib.util.spec_from_file_location(source.stem, library)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
