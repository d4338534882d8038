"""Transfer entropy (Schreiber 2000): conditional mutual information between lagged series."""

import numpy as np

from infobottle.common.arrays import Array
from infobottle.common.checks import whole_number
from infobottle.common.devices import find_device
from infobottle.information.estimate import estimate
from infobottle.information.problem import EstimatorOptions
from infobottle.information.samples import Side, check_finite, most_classes, read_side


def transfer_entropy(
    source: Array,
    target: Array,
    history: int = 1,
    lag: int = 1,
    *,
    source_history: int = 1,
    method: str = "auto",
    k: int | None = None,
    threads: int | None = None,
) -> float:
    """Estimate what the source's past says about the target beyond the target's own, in nats.

    It is I(source[t − lag]; target[t] | target[t − 1], ..., target[t − history]).

    Parameters
    ----------
    source, target : array or data frame, shape (n,) or (n, d)
        Numbers or labels, in order of time and on the CPU.
    history : int
        How many of the target's past values are given.
    lag : int
        How many steps the source's latest value lies before the target.
    source_history : int
        How many of the source's values are used, from that one back.
    method : {"auto", "ksg", "linear", "copula"}
        The estimator.
    k : int, optional
        Neighbours for KSG, 3 by default. Given without a method, it asks for ``"ksg"``.
    threads : int, optional
        The default is every processor allowed. The result does not depend on it.

    Returns
    -------
    float

    Examples
    --------
    >>> source, noise = np.random.default_rng(0).normal(size=(2, 5000))
    >>> target = np.roll(source, 1) + noise  # the truth is 0.347
    >>> transfer_entropy(source, target) > 0.3, abs(transfer_entropy(target, source)) < 0.01
    (True, True)
    """
    history, lag = whole_number("history", history), whole_number("lag", lag)
    source_history = whole_number("source_history", source_history)
    options = EstimatorOptions.of(method, k, None, None)
    if find_device(source=source, target=target):
        raise ValueError("transfer_entropy needs source and target on the CPU; move them there.")
    x, y = read_side("source", source, None), read_side("target", target, None)
    if x.n_rows != y.n_rows:
        raise ValueError(
            f"source has {x.n_rows:,} rows but target has {y.n_rows:,}; they must match."
        )
    check_finite(x)
    check_finite(y)
    first = max(history, lag + source_history - 1)
    if y.n_rows < first + options.fewest_rows:
        raise ValueError(
            f"Too few rows: there are {y.n_rows:,}, and looking {first:,} steps back needs at "
            f"least {first + options.fewest_rows:,}."
        )
    past = _lagged(x, range(lag, lag + source_history), first)
    given = _lagged(y, range(1, history + 1), first)
    present = _lagged(y, range(1), first)
    found = estimate(
        {"source": past}, present, options, given=given, threads=threads, keep_float64=True
    )
    return float(found.values[0, 0, 0])


def _lagged(series: Side, lags: range, first: int) -> Side:
    """The values at these lags, for each time from ``first`` on. A run of labels is one label."""
    values = np.hstack([series.values[first - lag : series.n_rows - lag] for lag in lags])
    if series.n_classes <= 2:  # Two classes are as good as two numbers, which allow longer runs.
        return Side(series.name, values)
    runs, codes = np.unique(values, axis=0, return_inverse=True)
    if len(lags) > 1 and len(runs) > most_classes(len(values)):
        raise ValueError(
            f"{series.name} has {len(runs):,} different runs of {len(lags)} labels in "
            f"{len(values):,} rows, too many to learn from. Use a shorter history."
        )
    return Side(series.name, codes.reshape(-1, 1).astype(np.float64), len(runs))
