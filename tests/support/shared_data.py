"""The published data that lies beside the checkout. docs/development.md says where to get it."""

from pathlib import Path

import pytest

SHARED_DATA = Path(__file__).resolve().parents[3] / "shared" / "data"


@pytest.fixture(scope="session")
def shared_data():
    """A function that gives the path of one data set's folder, or skips the test without it."""

    def folder(name):
        if not (SHARED_DATA / name).is_dir():
            pytest.skip(f"the reference data ../shared/data/{name} is absent")
        return SHARED_DATA / name

    return folder
