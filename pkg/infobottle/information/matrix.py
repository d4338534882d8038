"""The mutual information of every column of a table with every column of it, or of another."""

import sys
from typing import Any

import numpy as np

from infobottle import _native
from infobottle.common.arrays import Array, like
from infobottle.common.checks import thread_count
from infobottle.common.devices import find_device
from infobottle.information.diagnostics import check_problem, too_few_rows
from infobottle.information.groups import read_groups
from infobottle.information.problem import EstimatorOptions, Problem
from infobottle.information.samples import Side, check_finite, mixed_columns, read_side


def mutual_info_matrix(
    X: Array,
    Y: Array | None = None,
    *,
    method: str = "auto",
    k: int | None = None,
    bins: int | None = None,
    threads: int | None = None,
) -> Array:
    """Estimate I(X[:, i]; Y[:, j]) for every i and j, in nats, preparing each column once.

    Each entry is what `mutual_information` gives for its pair. With ``"auto"`` and
    ``"linear"``, which treat x and y differently, the two triangles differ within their noise.

    Parameters
    ----------
    X : array or data frame, shape (n, p)
        Columns of numbers, text or categories, on the CPU.
    Y : array or data frame, shape (n, q), optional
        The default is X. The diagonal is then a column's entropy if it is discrete, and otherwise
        the most that the estimator can read.
    method : {"auto", "ksg", "ksg2", "linear", "copula", "binned"}
        The estimator, as in `mutual_information`.
    k : int, optional
        Neighbours for KSG, 3 by default. Given without a method, it asks for ``"ksg"``.
    bins : int, optional
        Bins a column for ``"binned"``. Given without a method, it asks for that.
    threads : int, optional
        The default is every processor allowed. The result does not depend on it.

    Returns
    -------
    array or data frame, shape (p, q)
        A frame, labelled by the columns, if X or Y is one. A polars frame has X's names in its
        first column.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(1000, 4))
    >>> matrix = mutual_info_matrix(X, np.c_[X[:, 2] ** 2 + X[:, 0] / 4, X[:, 1] + X[:, 3] / 2])
    >>> matrix.shape, matrix.argmax(0).tolist()
    ((4, 2), [2, 1])
    """
    options, n_threads = EstimatorOptions.of(method, k, bins, None), thread_count(threads)
    if find_device(X=X, Y=Y):
        raise ValueError(
            "mutual_info_matrix needs its columns on the CPU; move them there, or call "
            "mutual_info_scores for each column of Y."
        )
    x, y = _single_columns("X", X), [] if Y is None else _single_columns("Y", Y)
    last = (y or x)[-1]
    problem = Problem([*x, *y], last, read_groups(None, last.n_rows), options, by_column=False)
    check_problem(problem)
    values = _native.information_matrix(x=x, y=y, options=options, threads=n_threads)
    if np.isnan(values).any():
        raise too_few_rows(problem, 0, "two columns")
    if all(column.values.itemsize == 4 for column in x):
        values = values.astype(np.float32)
    return _labelled(values, X, X if Y is None else Y)


def _single_columns(name: str, table: Any) -> list[Side]:
    if named := mixed_columns(name, table):
        columns = [read_side(key, column, None) for key, column in named.items()]
        for column in columns:
            check_finite(column)
        return columns
    whole = read_side(name, table, None)
    check_finite(whole)
    return [Side(name, column[:, None]) for column in np.ascontiguousarray(whole.values.T)]


def _labelled(values: Array, X: Any, Y: Any) -> Array:
    """The matrix as a frame if X or Y is one, and else in X's framework."""
    frames = [table for table in (X, Y) if hasattr(table, "iloc") or hasattr(table, "get_columns")]
    if not frames:
        return like(values, X)
    rows, columns = _names(X, values.shape[0]), _names(Y, values.shape[1])
    if hasattr(frames[0], "iloc"):
        return sys.modules["pandas"].DataFrame(values, index=rows, columns=columns)
    polars = sys.modules["polars"]
    matrix = polars.DataFrame(values, schema=list(map(str, columns)), orient="row")
    heading = "column"
    while heading in matrix.columns:
        heading += "_"
    return matrix.insert_column(0, polars.Series(heading, list(map(str, rows))))


def _names(table: Any, width: int) -> Any:
    if hasattr(table, "columns"):
        return table.columns
    return range(width) if getattr(table, "name", None) is None else [table.name]
