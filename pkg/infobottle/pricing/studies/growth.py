"""One study from two: that which a folder holds, and that which is now asked for.

The folder's finished cells stay, and new rows and K join them. A request that would give other
results for a cell that the folder holds is refused. Inputs are the two manifests and the stored
fits, and the output is the manifest of both.
"""

from collections.abc import Callable, Mapping
from typing import Any

from infobottle.pricing.studies.schema import (
    Cell,
    Manifest,
    Record,
    all_cells,
    cell_label,
    fit_keys,
)

#: The reason for a gap in the tables, where rows were studied at different K.
NOT_FITTED = "It has not been fitted; run the study with this model and K to add it."
#: The arguments of `study` that only some models use. They need agree only if both studies do.
_MODEL_ARGUMENTS = ("bottleneck", "n_seeds", "seed", "max_epochs", "device")


class Conflict(Exception):
    """The two studies cannot share a folder. The message completes "a study of ..."."""


def joined(stored: Manifest, asked: Manifest, done: set[str], repeated: set[str]) -> Manifest:
    """Two compatible studies as one: the asked cells, and the stored ones that are finished.

    ``done`` are the keys of the sound stored fits. Of those, ``repeated`` must be done again if
    they are asked for, since their models are wanted.
    """
    cells = {cell_label(cell): cell for cell in asked["cells"]}
    for cell in stored["cells"]:
        fits = set(cell["fits"])
        if cell_label(cell) in cells:
            stays = bool(fits) and fits <= done - repeated
        else:
            stays = fits <= done and cell.get("unavailable") != NOT_FITTED
        if stays:
            cells[cell_label(cell)] = cell
    has_figures = stored["figures"] and fit_keys(_figure_cells(stored)) <= done
    figures = (stored if has_figures else asked)["figures"]

    rows = dict.fromkeys(cell["model"] for cell in stored["cells"] + asked["cells"])
    models = [row for row in rows if any(name == row for name, _ in cells)]
    counts = sorted({k for _, k in cells})
    grid = [
        cells.get((name, k), Cell(model=name, n_factors=k, fits=[], unavailable=NOT_FITTED))
        for name in models
        for k in counts
    ]
    arguments = stored["arguments"] | {
        name: asked["arguments"][name] for name in _MODEL_ARGUMENTS if _uses(asked, name)
    }
    arguments |= {"models": models, "n_factors": counts, "figures": figures is not None}
    both = stored | {"arguments": arguments, "cells": grid, "figures": figures}
    if "training" in asked:
        both["training"] = asked["training"]
    return both


def check_compatible(
    stored: Manifest,
    asked: Manifest,
    records: Mapping[str, Record],
    cell_for: Callable[[str, int], Cell],
) -> None:
    """Raise `Conflict` unless the studies can be one. ``cell_for`` plans an asked row at any K."""
    for name, value in asked["data"].items():
        _check_equal("data", name, stored["data"].get(name), value)
    shared = [name for name in _MODEL_ARGUMENTS if _uses(stored, name) and _uses(asked, name)]
    for name in ("train_end", "validation_end", "refit", *shared):
        _check_equal("settings", name, stored["arguments"][name], asked["arguments"][name])

    def differs(old: Cell, new: Cell) -> bool:
        return old != new and any(key in records for key in old["fits"])

    # A row's name must mean one model at every K, those not asked for now included.
    for cell in stored["cells"]:
        name, k = cell_label(cell)
        if name in asked["arguments"]["models"] and differs(cell, cell_for(name, k)):
            raise Conflict(f"other settings or observed factors for {name!r}")
    old, new = stored["figures"], asked["figures"]
    if old and new:
        changes = map(differs, _figure_cells(stored), _figure_cells(asked))
        if old["n_months"] != new["n_months"] or any(changes):
            raise Conflict("other settings for its figures")


def _figure_cells(manifest: Manifest) -> list[Cell]:
    return all_cells(manifest)[len(manifest["cells"]) :]


def _uses(manifest: Manifest, argument: str) -> bool:
    value = manifest["arguments"][argument]
    return any(cell.get("settings", {}).get(argument) == value for cell in all_cells(manifest))


def _check_equal(kind: str, name: str, there: Any, here: Any) -> None:
    if there != here:
        raise Conflict(f"other {kind}: {name} is {there!r} there and {here!r} here")
