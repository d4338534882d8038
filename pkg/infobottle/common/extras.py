"""Optional dependencies, with a message that names the extra to install."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType


@contextmanager
def needing(extra: str) -> Iterator[None]:
    """Say which extra provides a module that the block fails to import."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{error.name} is not installed. It comes with infobottle's '{extra}' extra: "
            f'run pip install ".[{extra}]" in the infobottle source folder.',
            name=error.name,
        ) from error


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra provides it."""
    with needing(extra):
        return import_module(module)
