"""Fixtures and settings that every test shares."""

import os

from hypothesis import settings

from support.devices import gpu, place, torch_gpu  # noqa: F401
from support.shared_data import shared_data  # noqa: F401

os.environ.setdefault("MPLBACKEND", "Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
