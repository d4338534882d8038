"""Scores the columns of a matrix on a GPU that has NaN in its gaps, each on its present rows."""

import numpy as np

from infobottle.common.arrays import Array
from infobottle.common.devices import Device
from infobottle.information.estimate import estimate
from infobottle.information.problem import EstimatorOptions
from infobottle.information.samples import read_side


def scores_with_gaps(X: Array, y: Array, options: EstimatorOptions, device: Device) -> Array:
    """Each column's score over the rows where it and y are present; NaN if those are too few."""
    with device:
        X, y = read_side("X", X, device).values, device.contiguous(y)
        y_present = ~device.xp.isnan(read_side("y", y, device).values).any(1)
        if len(X) != len(y):
            raise ValueError(f"X has {len(X):,} rows but y has {len(y):,}; they must match.")
        absent = device.xp.isnan(X)
        has_gaps = device.download(absent.any(0))
        scores = device.upload(np.full(len(has_gaps), np.nan, device.dtype(X)))

        def score(name: str, columns: Array, rows: Array) -> None:
            if int(rows.sum()) >= options.fewest_rows:
                named = {name: X[:, columns][rows]}
                found = estimate(named, y[rows], options, threads=None, scores=True)
                scores[columns] = found.values[0, :, 0]

        if not has_gaps.all():
            score("X", device.upload(np.flatnonzero(~has_gaps)), y_present)
        for c in np.flatnonzero(has_gaps).tolist():
            score(f"X[:, {c}]", slice(c, c + 1), y_present & ~absent[:, c])
        return scores
