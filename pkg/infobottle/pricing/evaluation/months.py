"""The monthly sums of squares and portfolio returns that scores are made of.

Inputs have an entry for each row of a panel, and outputs one for each of its months.
"""

from typing import NamedTuple

import numpy as np

from infobottle.common.arrays import Floats
from infobottle.common.checks import real_number
from infobottle.pricing.data.panel import Panel
from infobottle.pricing.evaluation.portfolios import long_short
from infobottle.pricing.evaluation.scores import squared_errors, value_weights
from infobottle.pricing.evaluation.trading import (
    BASIS_POINT,
    decile_weights,
    gross_amounts,
    traded_amounts,
    with_all_stocks_ahead,
)


class Scoring(NamedTuple):
    """How to score: the cost of trading a unit of money, and each row's weight in R², if any."""

    cost: float
    row_weights: Floats | None


def scoring_of(panel: Panel, cost_bps: float, weights: str) -> Scoring:
    """The arguments of `Model.score`, checked."""
    cost = BASIS_POINT * real_number("cost_bps", cost_bps)
    if not isinstance(weights, str) or weights not in ("equal", "value"):
        raise ValueError(f'weights is {weights!r}; it must be "equal" or "value".')
    return Scoring(cost, value_weights(panel) if weights == "value" else None)


def error_columns(
    panel: Panel, fitted: Floats, held_out: Floats, forecasts: Floats, scoring: Scoring
) -> dict[str, Floats]:
    predictions = {
        "squared_returns": None,
        "total_error": fitted,
        "held_out_error": held_out,
        "predictive_error": forecasts,
    }
    return {
        name: squared_errors(panel, rows, scoring.row_weights) for name, rows in predictions.items()
    }


def decile_columns(panel: Panel, forecasts: Floats, scoring: Scoring) -> dict[str, Floats]:
    """The decile spreads' returns, net of costs."""
    equal, by_value = long_short(panel, forecasts).T
    if scoring.cost:
        held = with_all_stocks_ahead(panel)
        equal = equal - scoring.cost * traded_amounts(held, decile_weights(held, forecasts))
        if panel.market_values is not None:
            weights = decile_weights(held, forecasts, panel.market_values)
            by_value = by_value - scoring.cost * traded_amounts(held, weights)
    return {"long_short": equal, "long_short_value": by_value}


def trading_columns(panel: Panel, tangency_weights: Floats) -> dict[str, Floats]:
    return {
        "tangency_traded": traded_amounts(panel, tangency_weights),
        "tangency_gross": gross_amounts(panel, tangency_weights),
        "opening": (np.arange(len(panel.months)) == 0).astype(float),
    }
