"""Fixtures and settings that every test shares."""

import os

import pytest
from hypothesis import settings

from reference import SHARED_DATA
from support.devices import gpu, place, torch_gpu  # noqa: F401

os.environ.setdefault("MPLBACKEND", "Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the reference data folder ../shared/data is absent")
    return SHARED_DATA
