"""Turns faults in a problem, and the statuses of its estimates, into errors and warnings."""

import warnings

import numpy as np

from infobottle import _native
from infobottle._native import EstimatorStatus
from infobottle.common.exceptions import EstimateWarning
from infobottle.common.text import listed
from infobottle.information.problem import Problem, Results
from infobottle.information.samples import Side, check_finite, not_finite

_WARNINGS = {
    EstimatorStatus.saturated: (
        "The estimate for {name}{place} is saturated: y is a function of {name}, or nearly, "
        "or rows are duplicates. The true information may be far higher, or infinite."
    ),
    EstimatorStatus.duplicates: (
        "Many rows of {name} and y{place} are duplicates of other rows, which inflates the "
        "estimate. Remove the duplicates, and resample without replacement."
    ),
}


def too_few_rows(problem: Problem, group: int, what: str = "") -> ValueError:
    """The error for a small group. ``what`` names the columns that need more rows, if any do."""
    options, groups = problem.options, problem.groups
    if what and problem.given is not None:
        size = problem.given.n_classes or problem.given.values.shape[1]
        unit = "classes" if problem.given.n_classes else "columns"
        need = f"more are needed for {what}, with given ({size:,} {unit}). Give fewer {unit}"
    elif options.info.uses_k:
        need = f"k={options.k} needs at least {options.k + 1}"
    elif not what:
        need = f"at least {options.fewest_rows} are needed"
    elif options.info.uses_bins:
        need = (
            f"{what} make more cells than that. Use fewer columns or bins, or method='ksg' or "
            "'linear'"
        )
    else:
        need = f"method={options.method!r} needs at least three more rows than columns for {what}"
    n = groups.sizes[group]
    return ValueError(f"Too few rows{groups.place(group)}: there are {n:,}, and {need}.")


def _check_rows(side: Side, y: Side) -> None:
    if side.n_rows != y.n_rows:
        raise ValueError(
            f"{side.name} has {side.n_rows:,} rows but {y.name} has {y.n_rows:,}; they must match."
        )


def _check_given(given: Side, problem: Problem) -> None:
    if not problem.options.info.takes_given:
        names = [name for name, info in _native.ESTIMATOR_METHODS.items() if info.takes_given]
        raise ValueError(
            f"method is {problem.options.method!r}, but with given it must be one of "
            f"{listed(names)}."
        )
    _check_rows(given, problem.y)
    check_finite(given)


def warn_of_serial_dependence(layer: Side) -> None:
    warnings.warn(
        f"{layer.name} and y are both autocorrelated in the order of their rows, so the null "
        "shifts y and does not shuffle it. The estimates themselves then read high: compare them "
        "with the null. Pass null='shift' or 'shuffle' to settle this yourself.",
        EstimateWarning,
        stacklevel=4,
    )


def check_problem(problem: Problem) -> None:
    """Raise for the faults that show before anything is estimated."""
    y, options, sizes = problem.y, problem.options, problem.groups.sizes
    if problem.given is not None:
        _check_given(problem.given, problem)
    for side in (*problem.layers, y):
        _check_rows(side, y)
        if side.n_classes > 2 and options.info.needs_order:
            raise ValueError(
                f"{side.name} has {side.n_classes} unordered classes, but method="
                f"{options.method!r} needs ordered values. Use method='auto', 'ksg' or 'binned'."
            )
    if y.n_rows == 0:
        raise ValueError(f"{y.name} has no rows.")
    if sizes.min() < options.fewest_rows:
        raise too_few_rows(problem, int(sizes.argmin()))


def check_results(problem: Problem, results: Results, *, warn: bool) -> None:
    """Raise for the first fault in the data, and ``warn`` once of each kind of doubt."""
    if not results.status.any():
        return

    def cells(status: EstimatorStatus) -> list[list[int]]:
        return np.argwhere(results.status == status.value).tolist()

    # A column's score is named for its matrix.
    sides = problem.layers * len(results.status) if problem.by_column else problem.layers
    if cells(EstimatorStatus.y_not_finite):
        raise not_finite(problem.y)
    for layer, _ in cells(EstimatorStatus.x_not_finite):
        raise not_finite(sides[layer])
    for layer, group in cells(EstimatorStatus.too_few_rows):
        columns = sides[layer].name
        if live := int(results.live[layer, group]):
            columns += f" ({live:,} varying columns)"
        raise too_few_rows(problem, group, f"{columns} and y")
    for status, template in _WARNINGS.items():
        if warn and (found := cells(status)):
            layer, group = found[0]
            message = template.format(name=sides[layer].name, place=problem.groups.place(group))
            more = f" {len(found) - 1:,} more estimates are affected." if len(found) > 1 else ""
            warnings.warn(message + more, EstimateWarning, stacklevel=4)
