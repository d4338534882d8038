"""A model around a user's own loadings, whose factors come from each month's regression."""

import os
import pickle
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from infobottle.common.arrays import Floats
from infobottle.common.exceptions import UnavailableError
from infobottle.common.public import public
from infobottle.pricing.data.panel import Panel, known_counts, month_rows
from infobottle.pricing.evaluation.portfolios import RunningMean
from infobottle.pricing.evaluation.scores import squared_errors
from infobottle.pricing.models.base import Model
from infobottle.pricing.models.checks import training_parts
from infobottle.pricing.models.code_hash import code_hash
from infobottle.pricing.models.identification import Floor, blank_columns, spanned_directions
from infobottle.pricing.models.packing import Singles
from infobottle.pricing.models.regression import RIDGE, Loadings
from infobottle.pricing.models.state import FittedValues, ModelState, Progress

#: From one month's characteristics (n, P) to its loadings (n, K).
LoadingFunction = Callable[[Any], Any]

#: Below this share of the mean square, the regression's ridge decides a direction, not the data.
_RANK_TOLERANCE = 10 * RIDGE


@public("infobottle.pricing")
class CustomLoadings(Model):
    """Your own network, trees or rule, to be scored, compared and studied like any other model.

    Parameters
    ----------
    fit : callable
        ``fit(train, validation)`` takes two panels and returns a function from one month's
        characteristics, float32 (n, P), to its loadings (n, K), as a NumPy array or a tensor.
        That function gets a NumPy array; a ``torch.nn.Module`` gets a tensor, in eval mode.
    n_factors : int
        K.
    name : str, optional
        What a study knows the model by, so change it whenever ``fit`` changes. By default a hash
        of the code of ``fit`` and of the values that it refers to.
    threads : int, optional
        The most to use for the regressions. By default, all.

    Examples
    --------
    >>> from infobottle.pricing import simulate
    >>> def fit(train, validation):
    ...     return lambda z: z[:, :3]
    >>> train, test = simulate("linear").split(120)
    >>> CustomLoadings(fit, 3).fit(train).score(test).total_r2 > 0.3
    True
    """

    def __init__(
        self,
        fit: Callable[[Panel, Panel], LoadingFunction],
        n_factors: int,
        *,
        name: str | None = None,
        threads: int | None = None,
    ) -> None:
        super().__init__(n_factors, threads)
        if not callable(fit):
            raise ValueError(f"fit is {fit!r}; it must be a function of train and validation.")
        if not isinstance(name, str | None):
            raise ValueError(f"name is {name!r}; it must be text, or None.")
        self._fit_loadings, self.name = fit, name

    @property
    def function_(self) -> LoadingFunction:
        """What ``fit`` returned."""
        return self._state.values["function"]

    @property
    def settings(self) -> dict[str, Any]:
        return {"fit": self.name or self._hash, "n_factors": self.n_factors}

    @cached_property
    def _hash(self) -> str:
        try:
            return code_hash(self._fit_loadings)
        except (pickle.PicklingError, TypeError, AttributeError, ValueError) as error:
            raise ValueError(
                f"fit refers to a value that cannot be hashed ({error}), so a study could not "
                'tell it from another. Pass a name, as in CustomLoadings(..., name="version 1").'
            ) from None

    def __repr__(self) -> str:
        function = self._fit_loadings
        label = self.name or getattr(function, "__name__", type(function).__name__)
        return f"CustomLoadings({label}, n_factors={self.n_factors})"

    def save(self, path: str | os.PathLike[str]) -> None:
        """Refused, since a model file holds no code. Pickle the model.

        Parameters
        ----------
        path : str or Path
            Nothing is written there.
        """
        raise ValueError(
            "A CustomLoadings holds your own code, which a model file cannot; pickle it, with "
            "cloudpickle if fit returns a lambda or an inner function."
        )

    def _estimate(self, train: Panel, validation: Panel | None, progress: Progress) -> ModelState:
        panels = training_parts(train, validation)
        function = self._fit_loadings(*panels)
        if not callable(function):
            raise ValueError(
                f"fit returned a {type(function).__name__}; it must return a function from one "
                "month's characteristics to its loadings."
            )
        parts = [(panel, self._loadings(panel, function)) for panel in panels]
        matrices = np.concatenate([_grams(*part) for part in parts])
        counts = np.concatenate([known_counts(panel) for panel in panels])
        blanks = np.concatenate([blank_columns(panel) for panel in panels])
        floor = Floor.of_training(matrices[:, None], counts, RIDGE, blanks)
        if not floor.reference.any():
            raise UnavailableError("The function that fit returned gives only loadings of zero.")
        factors = np.concatenate([each.regress(panel, floor=floor)[0] for panel, each in parts])
        return ModelState(
            {"reference": floor.reference},
            factors[counts > 0, None],
            np.ones((1, self.n_factors), bool),
            {"function": function, **floor.values},
        )

    def _loadings(self, panel: Panel, function: LoadingFunction) -> Loadings:
        """The function sees one month at a time, so no loading can depend on a later month."""
        values = np.empty((len(panel.returns), self.n_factors), np.float32)
        for t in range(len(panel.months)):
            rows = month_rows(panel, t)
            result = _call(function, panel.characteristics[rows].copy())
            values[rows] = _checked_loadings(result, values[rows].shape, panel, t)
        return Loadings(values)

    def _fitted_values(
        self, panel: Panel, premia: RunningMean | None, held_out: bool
    ) -> FittedValues:
        loadings = self._loadings(panel, self.function_)
        factors, left_out = loadings.regress(panel, held_out=held_out, floor=self._floor(RIDGE))
        return loadings.fitted_values(panel, factors, left_out, premia)

    def _factors(self, panel: Panel, seed: int) -> Floats:
        return self._loadings(panel, self.function_).regress(panel, floor=self._floor(RIDGE))[0]

    def _layers(self, panel: Panel, seed: int) -> list[Singles]:
        return [self._loadings(panel, self.function_).values]

    def _errors_without(self, panel: Panel, values: FittedValues) -> Floats:
        changed = replace(panel, characteristics=panel.characteristics.copy())
        errors = np.empty(len(panel.names))
        for column in range(len(errors)):
            changed.characteristics[:, column] = 0
            fitted = self._loadings(changed, self.function_).times(panel, values.factors)
            errors[column] = squared_errors(panel, fitted).sum()
            changed.characteristics[:, column] = panel.characteristics[:, column]
        return errors - squared_errors(panel, values.fitted).sum()

    def _directions(self) -> Floats:
        state = self._state
        return spanned_directions(state.weights["reference"], state.active, _RANK_TOLERANCE)


def _call(function: LoadingFunction, characteristics: Singles) -> Any:
    """The function's result, with a tensor turned into an array."""
    torch = sys.modules.get("torch")  # A user who has a network has imported it.
    if torch is None:
        return function(characteristics)
    with torch.no_grad():
        if isinstance(function, torch.nn.Module):
            inputs = torch.from_numpy(characteristics)
            result = function.eval()(inputs.to(next(function.parameters(), inputs)))
        else:
            result = function(characteristics)
    return result.detach().float().cpu().numpy() if isinstance(result, torch.Tensor) else result


def _checked_loadings(result: Any, shape: tuple[int, ...], panel: Panel, month: int) -> Singles:
    def refusal(fault: str) -> ValueError:
        return ValueError(
            f"The function that fit returned gives {fault} in {panel.months[month]}; the loadings "
            f"must be finite numbers of shape {shape}, stocks by n_factors."
        )

    if not hasattr(result, "shape"):
        raise refusal(f"a {type(result).__name__}")
    array = np.asarray(result)
    if array.dtype.kind not in "biuf":
        raise refusal(f"values of type {array.dtype}")
    if array.shape != shape and (*array.shape, 1) != shape:
        raise refusal(f"shape {array.shape}")
    if not (np.abs(array) <= np.finfo(np.float32).max).all():
        raise refusal("values that are missing or too large")
    return array.reshape(shape).astype(np.float32, copy=False)


def _grams(panel: Panel, loadings: Loadings) -> Floats:
    """Each month's second moments of the loadings, summed over stocks with known returns."""
    known = np.where(np.isnan(panel.returns)[:, None], 0, loadings.values)
    months = (month.astype(np.float64) for month in np.split(known, panel.offsets[1:-1]))
    return np.array([month.T @ month for month in months])
