"""Gives a class its public name.

A pickle stores the module of each class in it. Naming the public package, and not the file that
defines the class, lets files move without breaking what users have stored.
"""

from collections.abc import Callable
from typing import TypeVar

Class = TypeVar("Class", bound=type)


def public(package: str) -> Callable[[Class], Class]:
    """A decorator for a class that users import from ``package``."""

    def rename(cls: Class) -> Class:
        cls.__module__ = package
        return cls

    return rename
