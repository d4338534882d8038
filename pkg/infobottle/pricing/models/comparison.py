"""`compare`: whether one fitted model beats another on the same later months."""

from typing import Literal

import numpy as np
import pandas as pd

from infobottle.pricing.data.panel import Panel
from infobottle.pricing.evaluation.paired import COLUMNS, paired_estimates, paired_test
from infobottle.pricing.evaluation.scores import NAMES
from infobottle.pricing.models.base import Model


def compare(
    a: Model,
    b: Model | Literal["naive"],
    panel: Panel,
    *,
    cost_bps: float = 0,
    weights: str = "equal",
    in_sample: bool = False,
) -> pd.DataFrame:
    """The differences between two models' scores, with errors that are paired month by month.

    Parameters
    ----------
    a : Model
        A fitted model.
    b : Model or "naive"
        Its fitted rival. ``"naive"`` is the forecast behind ``Scores.naive_r2``, and gives the
        predictive row alone.
    panel : Panel
        Months after both fits.
    cost_bps : float
        The cost of trading, as in `Model.score`.
    weights : {"equal", "value"}
        How stocks count in each R², as in `Model.score`.
    in_sample : bool
        Allow months that the fits have seen.

    Returns
    -------
    DataFrame
        A row for each R² and Sharpe ratio of `Scores`: ``difference`` (a − b), its Newey-West
        ``standard_error``, and a two-sided ``p_value``. A score that does not exist is NaN.

    Examples
    --------
    >>> from infobottle.pricing import IPCA, PCA, simulate
    >>> train, test = simulate("linear", n_characteristics=5).split(120)
    >>> table = compare(IPCA(3).fit(train), PCA(3).fit(train), test)
    >>> bool(table.loc["held_out_r2", "p_value"] < 0.001)
    True
    """
    is_naive = isinstance(b, str) and b == "naive"
    for name, model in ({"a": a} if is_naive else {"a": a, "b": b}).items():
        if not isinstance(model, Model):
            raise ValueError(f"{name} is a {type(model).__name__}; it must be a fitted model.")
    ours = a._monthly_columns(panel, in_sample, cost_bps, weights, turnover=False)[1]
    if isinstance(b, Model):
        theirs = b._monthly_columns(panel, in_sample, cost_bps, weights, turnover=False)[1]
    elif np.isnan(ours["naive_error"]).any():
        raise ValueError("a was fitted by release 0.1.0, which kept no mean return; fit it again.")
    else:
        theirs = ours | {"predictive_error": ours["naive_error"]}
    period = panel.months_per_period
    table = paired_test(paired_estimates(ours, period), paired_estimates(theirs, period))
    frame = pd.DataFrame(table, pd.Index(NAMES, name="score"), list(COLUMNS))
    return frame.loc[["predictive_r2"]] if is_naive else frame
