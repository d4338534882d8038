"""The checks on the panels that a model is given, and on the numbers that it gives back."""

import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from infobottle.common.arrays import Floats
from infobottle.common.text import listed
from infobottle.pricing.data.panel import Panel, known_counts


def check_finite(panel: Panel, factors: Floats, *rows: Floats) -> None:
    """Name the first month whose factors, or whose entries in ``rows``, are not numbers."""
    finite = np.isfinite(factors).reshape(len(factors), -1).all(axis=1)
    for part in filter(len, rows):
        finite &= np.logical_and.reduceat(np.isfinite(part), panel.offsets[:-1])
    if not finite.all():
        raise ValueError(
            f"The characteristics or returns of {panel.months[finite.argmin()]} hold values "
            "that are missing or too large; build the panel with read_panel."
        )


def check_panel(name: str, panel: Panel) -> Panel:
    if not isinstance(panel, Panel):
        raise ValueError(
            f"{name} is a {type(panel).__name__}; it must be a Panel, from pricing.read_panel."
        )
    return panel


def known_months(name: str, counts: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Which months have a known return, given their counts. There must be one."""
    known = counts > 0
    if not known.any():
        raise ValueError(f"{name} has no known returns; only predict works without them.")
    return known


def with_characteristics(name: str, panel: Panel, names: Sequence[str]) -> Panel:
    """The panel with its characteristics in the order of ``names``, which must be the same set."""
    if tuple(panel.names) == tuple(names):
        return panel
    positions = [panel.position_of(label) for label in names]
    missing = [label for label, at in zip(names, positions, strict=True) if at is None]
    extra = [label for at, label in enumerate(panel.names) if at not in positions]
    if missing or extra:
        kinds = {"lacks": missing, "adds": extra}
        faults = [f"{kind} {listed(labels)}" for kind, labels in kinds.items() if labels]
        raise ValueError(
            f"The characteristics of {name} differ from the training panel's: it "
            f"{' and '.join(faults)}. Read both with the same characteristics=."
        )
    columns = panel.characteristics.take(np.array(positions), axis=1)
    return replace(panel, characteristics=columns, names=tuple(names))


def check_later(name: str, panel: Panel, last: int, remedy: str) -> None:
    """Refuse a panel that starts in or before the month with ordinal ``last``."""
    if panel.months.asi8[0] <= last:
        raise ValueError(
            f"{name} starts in {panel.months[0]}, so it overlaps or precedes the training months, "
            f"which run to {pd.Period(ordinal=last, freq='M')}. {remedy}"
        )


def warn_if_skipped(panel: Panel, last: int, months_per_period: int, stacklevel: int) -> None:
    """Warn if periods lie between the month with ordinal ``last`` and the panel's first."""
    if panel.months.asi8[0] > last + months_per_period:
        warnings.warn(
            f"panel starts in {panel.months[0]}, but the model's factors end in "
            f"{pd.Period(ordinal=last, freq='M')}, so its forecasts and portfolios skip the months "
            "between. Pass those months to update first, or start the panel with them.",
            stacklevel=stacklevel + 1,
        )


def with_period(name: str, panel: Panel, expected: int | None) -> Panel:
    """The panel, if its returns cover the training period. One date cannot show its own."""
    if expected is None or expected == panel.months_per_period:
        return panel
    if len(panel.months) > 1:
        raise ValueError(
            f"{name} has months_per_period={panel.months_per_period}, and the training panel has "
            f"{expected}; their returns must cover periods of the same length."
        )
    return replace(panel, months_per_period=expected)


def training_parts(train: Panel, validation: Panel | None) -> tuple[Panel, Panel]:
    """Months to train on and months to tune on: by default, the last quarter of ``train``."""
    if validation is not None:
        return train, validation
    known = np.flatnonzero(known_counts(train))
    if len(known) < 2:
        raise ValueError(
            "train has one month of returns, which leaves none to validate on; pass more months, "
            "or a validation panel."
        )
    cut = int(known[-max(len(known) // 4, 1)])
    return train[:cut], train[cut:]
