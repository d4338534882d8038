"""Scores each column of a table whose columns differ: in kind, or in which rows are missing."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from infobottle.common.arrays import Array, like, to_floats
from infobottle.counting.labels import label_array
from infobottle.information.estimate import estimate
from infobottle.information.gpu_gaps import scores_with_gaps
from infobottle.information.problem import EstimatorOptions
from infobottle.information.samples import (
    device_of_samples,
    is_categorical,
    mixed_columns,
    read_side,
)


def column_scores(
    X: Array, y: Array, given: Any, options: EstimatorOptions, missing: str, threads: int | None
) -> Array:
    """I(column; y | given) for each column of X."""
    if missing not in ("raise", "omit"):
        raise ValueError(f"missing is {missing!r}; it must be 'raise' or 'omit'.")
    if device := device_of_samples(given, X=X, y=y):
        if missing == "omit":
            return scores_with_gaps(X, y, options, device)
    elif missing == "omit":
        return like(_scores_of_present_rows(X, y, given, options, threads), X)
    columns = None if device else mixed_columns("X", X)
    found = estimate(columns or {"X": X}, y, options, given=given, threads=threads, scores=True)
    return found.values[0, :, 0]


def _absent(array: NDArray[Any]) -> NDArray[np.bool_]:
    """Which entries are NaN, None or pandas' NA."""
    if array.dtype.kind == "O":
        return np.vectorize(_is_missing, otypes=[bool])(array)
    return array != array


def _is_missing(cell: Any) -> bool:
    # pandas' NA differs from itself neither truly nor falsely.
    return cell is None or not isinstance(same := cell == cell, bool | np.bool_) or not same


def _with_presence(name: str, value: Any) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """A column, or y, as an array, and whether each of its rows is whole."""
    array = label_array(name, value)
    absent = _absent(array)
    present = ~np.asarray(absent.any(1) if array.ndim > 1 else absent)
    if is_categorical(getattr(value, "dtype", "")):
        array = array.astype(str)  # Categories stay labels even if they are numbers.
    return array, present


def _given_with_presence(given: Any) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """As ``_with_presence``, but each column of a mixed frame keeps its kind."""
    columns = mixed_columns("given", given) or {}
    if len(columns) < 2:
        return _with_presence("given", next(iter(columns.values()), given))
    arrays, present = zip(*(_with_presence(*column) for column in columns.items()), strict=True)
    return np.column_stack([array.astype(object) for array in arrays]), np.all(present, 0)


def _scores_of_present_rows(
    X: Any, y: Any, given: Any, options: EstimatorOptions, threads: int | None
) -> NDArray[Any]:
    """Each column's score over the rows where it, y and given are present; NaN if too few."""
    y, y_present = _with_presence("y", y)
    if given is not None:
        given, given_present = _given_with_presence(given)
        if len(given) != len(y):
            raise ValueError(
                f"given has {len(given):,} rows but y has {len(y):,}; they must match."
            )
        y_present = y_present & given_present
    columns = mixed_columns("X", X)
    if columns is None:
        if hasattr(X, "tocsc"):
            X = X.tocsc()
            has_gaps = np.asarray((X != X).sum(0)).ravel() > 0
        else:
            X = _numbers_with_gaps(X)
            has_gaps = np.isnan(X).any(0)
        columns = {f"X[:, {c}]": X[:, [c]] for c in np.flatnonzero(has_gaps)}
    else:
        has_gaps = np.ones(len(columns), bool)
    if np.shape(X)[0] != len(y):
        raise ValueError(f"X has {np.shape(X)[0]:,} rows but y has {len(y):,}; they must match.")

    def score(name: str, values: Any, rows: NDArray[np.bool_]) -> Any:
        if rows.sum() < options.fewest_rows:
            return np.nan
        z = None if given is None else given[rows]
        found = estimate(
            {name: values[rows]}, y[rows], options, given=z, threads=threads, scores=True
        )
        return found.values[0, :, 0]

    scores = np.empty(len(has_gaps), np.float32 if getattr(X, "dtype", None) == "f4" else float)
    if not has_gaps.all():
        scores[~has_gaps] = score("X", X[:, ~has_gaps], y_present)
    for c, (name, column) in zip(np.flatnonzero(has_gaps), columns.items(), strict=True):
        dense = column.toarray() if hasattr(column, "toarray") else column
        values, present = _with_presence(name, dense)
        scores[c : c + 1] = score(name, values, present & y_present)
    return scores


def _numbers_with_gaps(X: Any) -> NDArray[Any]:
    """X as (n, d) floats with NaN in its gaps."""
    array = label_array("X", X)
    if array.dtype.kind == "O":
        array = np.where(_absent(array), np.nan, array)
    return read_side("X", to_floats("X", array), None).values
