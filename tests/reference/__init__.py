"""Slow, obvious NumPy versions of the kernels. They import nothing from the package."""

from pathlib import Path

SHARED_DATA = Path(__file__).resolve().parents[3] / "shared" / "data"
