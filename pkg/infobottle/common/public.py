"""Gives a class, or a function that users pickle, its public name.

A pickle stores the module of each class and function in it. Naming the public package, and not the
file that defines them, lets files move without breaking what users have stored.
"""

from collections.abc import Callable
from typing import TypeVar

Named = TypeVar("Named", bound=Callable[..., object])


def public(package: str) -> Callable[[Named], Named]:
    """A decorator for a name that users import from ``package``."""

    def rename(named: Named) -> Named:
        named.__module__ = package
        return named

    return rename
