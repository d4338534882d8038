"""Rewrites a pickle made by infobottle 0.1.0, so that this release and later ones can open it.

A pickle names the module of each class in it, and those of 0.1.0 have moved. Most classes only need
their new address. Curves, onsets and models also held private objects, which become plain data.
"""

import pickle
from collections.abc import Callable
from functools import cache
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from infobottle.common.arrays import is_torch
from infobottle.common.safe_files import write_atomically

__all__ = ["Unpickler", "upgrade"]

State = dict[str, Any]

#: What pickles name in these needs no new address.
_PUBLIC_MODULES = [f"infobottle.{name}" for name in ("capi", "cluster", "jit", "nn", "pricing")]
#: The order in which 0.1.0 kept what now has names.
_OPTIONS = ("method", "alpha", "tol", "max_iter", "max_clusters", "seed", "threads")
_METHODS = ("accelerated", "textbook")
_SOLVER_COLUMNS = (
    "complexity",
    "relevance",
    "objective",
    "n_clusters",
    "n_iter",
    "converged",
    "optimality",
)
_ONSET_COLUMNS = ("beta", "kappa", "max_correlation", "slope", "kind", "tied", "converged", "bend")
#: Private classes, of which only the attributes matter.
_PRIVATE_CLASSES = ("Joint", "GpuJoint", "State", "Fitted", "_Stocks")


class _Options(tuple[Any, ...]):
    """Stands in for the named tuple of the solver's settings."""

    def __new__(cls, *values: Any) -> "_Options":
        return super().__new__(cls, values)


def _records(rows: Any, columns: tuple[str, ...]) -> Any:
    """One record for each row, or a single record for a single row."""
    dtype = np.dtype([(name, np.float64) for name in columns])
    return np.ascontiguousarray(rows).view(dtype)[..., 0][()]


def _table(joint: SimpleNamespace) -> Any:
    """The array, tensor or sparse array that the user gave to ``curve``."""
    if getattr(joint, "sparse", None):
        *_, row_start, column = joint.sparse
        return import_module("scipy.sparse").csr_array(
            (joint.values, column, row_start), joint.shape
        )
    if getattr(joint, "torch", False) and not is_torch(joint.values):
        return import_module("torch").from_numpy(joint.values)
    return joint.values


def _curve(old: State) -> State:
    options = dict(zip(_OPTIONS, old["_options"], strict=True))
    options["method"] = _METHODS[options["method"]]
    points = []
    for beta, state, stats in old["_points"]:
        is_on_gpu = isinstance(state, SimpleNamespace)
        points.append((beta, vars(state) if is_on_gpu else state, _records(stats, _SOLVER_COLUMNS)))
    return old | {"_table": _table(old["_table"]), "_options": options, "_points": points}


def _onset(old: State) -> State:
    stats = _records(old.pop("_figures"), _ONSET_COLUMNS)
    return old | {"_stats": stats}


def _model(old: State) -> State:
    old.pop("_lookup", None)  # only a cache
    return old | {"_fitted": old["_fitted"] and vars(old["_fitted"])}


_CONVERSIONS: dict[str, Callable[[State], State]] = {"Curve": _curve, "Onset": _onset}
_CONVERSIONS |= dict.fromkeys(["IPCA", "PCA", "FamaFrench", "Autoencoder", "NeuralIPCA"], _model)


@cache
def _converting(cls: type, convert: Callable[[State], State]) -> type:
    """A subclass whose instances turn into ``cls`` as they receive their old state."""

    def set_state(self: Any, old: State) -> None:
        object.__setattr__(self, "__class__", cls)
        getattr(self, "__setstate__", vars(self).update)(convert(old))

    return type(cls.__name__, (cls,), {"__setstate__": set_state})


class Unpickler(pickle.Unpickler):
    """Reads the pickles of 0.1.0, and later ones too: ``Unpickler(file).load()``.

    ``file`` is the open binary file. The other arguments are those of `pickle.Unpickler` too.
    """

    def find_class(self, module: str, name: str) -> Any:
        """Today's class for the one that a pickle names.

        Parameters
        ----------
        module, name : str
            The class's module and name when it was pickled.
        """
        if module in _PUBLIC_MODULES or not module.startswith("infobottle."):
            return super().find_class(module, name)
        if name in _PRIVATE_CLASSES:
            return SimpleNamespace
        if name == "Options":
            return _Options
        package = "infobottle.pricing" if module.startswith("infobottle.pricing.") else "infobottle"
        found = super().find_class(package, name)
        return _converting(found, _CONVERSIONS[name]) if name in _CONVERSIONS else found


def upgrade(old: Path, new: Path) -> None:
    """Rewrite a pickle made by infobottle 0.1.0.

    Opening a pickle can run any code, so upgrade only files that you trust. Saved models and study
    folders need no upgrade.

    Parameters
    ----------
    old : path
        The pickle file, which is left as it is.
    new : path
        The file to write. It must not exist yet.
    """
    if Path(new).exists():
        raise ValueError(f"{new} exists already; give the upgraded file a name of its own.")
    pickles: list[bytes] = []
    with open(old, "rb") as file:
        # A file holds several pickles if its writer called dump several times.
        while not pickles or file.peek(1):
            try:
                pickles.append(pickle.dumps(Unpickler(file).load()))
            except MemoryError:
                raise
            except Exception as error:  # Other content makes pickle raise errors of any type.
                raise ValueError(f"{old} cannot be read as a pickle: {error}") from error
    write_atomically(new, b"".join(pickles))
