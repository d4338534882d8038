"""The models whose loadings come from a neural network: the autoencoder and NeuralIPCA.

Torch takes seconds to import, so the modules that use it load only when a network first runs.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np

from infobottle import _native
from infobottle.common.arrays import Floats
from infobottle.common.checks import real_number, whole_number
from infobottle.common.exceptions import UnavailableError
from infobottle.common.extras import require
from infobottle.common.public import public
from infobottle.pricing.data.panel import Panel, blocks, month_rows
from infobottle.pricing.evaluation.portfolios import RunningMean
from infobottle.pricing.evaluation.scores import errors_of_each
from infobottle.pricing.models import penalty
from infobottle.pricing.models.base import Model
from infobottle.pricing.models.checks import training_parts
from infobottle.pricing.models.identification import spanned_directions
from infobottle.pricing.models.packing import Packed, Singles, pack, pack_returns
from infobottle.pricing.models.regression import errors_without_each, managed_weights
from infobottle.pricing.models.state import FittedValues, ModelState, Progress
from infobottle.pricing.networks.parameters import Architecture, GroupPenalty
from infobottle.pricing.networks.screens import Widened, n_screens, widened

if TYPE_CHECKING:
    from torch import Tensor

    from infobottle.pricing.networks.device import ComputeDevice
    from infobottle.pricing.networks.fused_pass import FusedPass

MAX_LAYERS = _native.network_max_hidden
MAX_WIDTH, MAX_SEEDS = 2048, 1000
#: Closer to 1, a step's change to the average would be lost in float32.
MAX_AVERAGING = 0.9999
#: Weights are exact, so only a share this small of their mean square is rounding error.
_WEIGHT_RANK_TOLERANCE = 1e-12
#: The settings that switch off what release 0.1.0 lacked. Its stored models do not name them.
PLAIN_TRAINING = {"group_penalty": (0.0,), "averaging": 0.0, "final_epochs": 0}


class _Network(Model):
    mixes_portfolios: ClassVar[bool]
    factor_bias = False

    def __init__(
        self,
        n_factors: int = 6,
        hidden: Sequence[int] = (32,),
        bottleneck: penalty.Bottleneck = None,
        n_seeds: int = 10,
        seed: int = 0,
        device: str = "cpu",
        *,
        l1: float | Sequence[float] = (1e-4, 1e-3),
        group_penalty: float | Sequence[float] | Literal["auto"] = "auto",
        learning_rate: float = 0.01,
        max_epochs: int = 100,
        patience: int = 10,
        averaging: float = 0.99,
        final_epochs: int = 10,
        factor_bias: bool = False,
        threads: int | None = None,
    ) -> None:
        super().__init__(n_factors, threads)
        if not find_spec("torch"):
            require("torch", "pricing")
        if not isinstance(hidden, Sequence | np.ndarray) or len(hidden) > MAX_LAYERS:
            raise ValueError(
                f"hidden is {hidden!r}; it must be up to {MAX_LAYERS} widths, such as (32, 16)."
            )
        self.hidden = tuple(whole_number("hidden", width, maximum=MAX_WIDTH) for width in hidden)
        self.bottleneck = penalty.check_bottleneck(bottleneck)
        self.n_seeds = whole_number("n_seeds", n_seeds, maximum=MAX_SEEDS)
        self.seed = whole_number("seed", seed, 0)
        self.device = str(device)
        if not re.fullmatch(r"cpu|cuda(:\d+)?", self.device):
            raise ValueError(f'device is {device!r}; it must be "cpu", "cuda" or like "cuda:1".')
        self.l1 = _check_penalties("l1", l1)
        self.group_penalty = _check_group_penalty(group_penalty)
        self.learning_rate = real_number("learning_rate", learning_rate, 1e-12, 10)
        self.max_epochs = whole_number("max_epochs", max_epochs)
        self.patience = whole_number("patience", patience)
        self.averaging = real_number("averaging", averaging, maximum=MAX_AVERAGING)
        self.final_epochs = whole_number("final_epochs", final_epochs, 0)
        if factor_bias and not self.mixes_portfolios:
            raise ValueError("factor_bias applies only to the Autoencoder.")
        self.factor_bias = bool(factor_bias)

    @classmethod
    def from_state(cls, settings: dict[str, Any], state: ModelState) -> Self:
        return super().from_state(PLAIN_TRAINING | settings, state)

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        super().__setstate__(PLAIN_TRAINING | attributes)

    @property
    def l1_(self) -> float:
        """The L1 penalty in use."""
        return self._state.values["l1"]

    @property
    def group_penalty_(self) -> float:
        """The group penalty in use."""
        return self._state.values.get("group_penalty", 0.0)

    def _architecture(self, n_characteristics: int) -> Architecture:
        portfolios = (n_characteristics + 1 + self.factor_bias) * self.mixes_portfolios
        return Architecture(n_characteristics, self.hidden, self.n_factors, portfolios)

    def _device(self) -> ComputeDevice:
        from infobottle.pricing.networks.device import ComputeDevice

        return ComputeDevice.open(self.device, self.threads or 0)

    def _estimate(self, train: Panel, validation: Panel | None, progress: Progress) -> ModelState:
        from infobottle.pricing.networks.training import TrainingOptions, estimate

        if not train.names:
            raise UnavailableError("The panel has no characteristics for a network to use.")
        train, validation = training_parts(train, validation)
        options = TrainingOptions(**{name: getattr(self, name) for name in TrainingOptions._fields})
        architecture, device = self._architecture(len(train.names)), self._device()
        with device.working():
            state = estimate(architecture, train, validation, options, device, progress)
        return state._replace(values=state.values | {"n_screens": n_screens(train)})

    def _widened(self, panel: Panel) -> Widened | None:
        """The panel without the screens that the training panel lacked, if they would matter."""
        return widened(panel, self._state.values.get("n_screens", 0)) if self.hidden else None

    def _models(self, device: ComputeDevice, seeds: slice = slice(None)) -> tuple[Tensor, Tensor]:
        """These seeds' parameters and penalties."""
        weights = {name: part[seeds] for name, part in self._state.weights.items()}
        parameters = self._architecture(len(self._state.names)).join(weights)
        penalties = [self.bottleneck_ or 0.0, self.l1_, self.group_penalty_]
        return device.put(parameters), device.put(np.tile(penalties, (len(parameters), 1)))

    def _loading_networks(
        self, device: ComputeDevice, seeds: slice = slice(None)
    ) -> tuple[Architecture, Tensor]:
        """Networks for the loadings alone: their factors mix one portfolio with weight zero."""
        architecture = replace(self._architecture(len(self._state.names)), n_portfolios=1)
        weights = self._state.weights | {"mixing": np.zeros((*self._state.active.shape, 1))}
        parameters = architecture.join({name: part[seeds] for name, part in weights.items()})
        return architecture, device.put(parameters)

    def _fitted_values(
        self, panel: Panel, premia: RunningMean | None, held_out: bool
    ) -> FittedValues:
        if wide := self._widened(panel):
            return wide.screened(self._fitted_values(wide.panel, premia, held_out))
        scale, device = self._state.values["scale"], self._device()
        architecture, (n_seeds, k) = self._architecture(len(panel.names)), self._state.active.shape
        factors = np.empty((len(panel.months), n_seeds, k))
        rows = np.empty((len(_native.network_result_rows), len(panel.returns)))
        running, t = premia or RunningMean(factors[:0]), 0
        wanted = {"portfolios": True, "leave_out": held_out} if self.mixes_portfolios else {}
        floor, matrices = self._floor(_native.network_ridge), []
        with device.working():
            models = self._models(device)
            for block in blocks(panel):
                packed = pack(block, scale, chunks=True, min_stocks=self._min_stocks, **wanted)
                months = _fused_pass(architecture, packed, device)
                for month, n_known in enumerate(packed.table["n_known"]):
                    expected = device.put(running.mean / scale)
                    factors[t], values = months.explain(*models, month, expected, n_seeds, floor)
                    factors[t] *= scale
                    matrices.append(months.last_matrices[0])
                    rows[:, month_rows(panel, t)] = values
                    if n_known:
                        running.add(factors[t])
                    t += 1
        rows *= scale
        named = dict(zip(_native.network_result_rows, rows, strict=True))
        reuse = (
            None if self.mixes_portfolios else partial(self._regression_weights, panel, matrices)
        )
        return FittedValues(factors, **named, stock_weights=reuse)

    def _factors(self, panel: Panel, seed: int) -> Floats:
        if wide := self._widened(panel):
            return self._factors(wide.panel, seed)
        scale = self._state.values["scale"]
        if self.mixes_portfolios:
            portfolios = pack(panel, scale, portfolios=True, min_stocks=self._min_stocks).portfolios
            mixing = self._state.weights["mixing"][seed, :, : portfolios.shape[1]]
            return scale * portfolios @ mixing.T + self._factor_constants()[seed]
        device = self._device()
        with device.working():
            packed = pack_returns(panel, scale)
            months = _fused_pass(self._architecture(len(panel.names)), packed, device)
            own = slice(seed, seed + 1)
            floor = self._floor(_native.network_ridge, own)
            summaries = months.summaries(*self._models(device, own), floor)
        return scale * summaries["factors"][:, 0].astype(np.float64)

    def _stock_weights(self, panel: Panel, exposures: Floats) -> Floats:
        if not self.mixes_portfolios:
            stock_weights = self._explain(panel).stock_weights
            assert stock_weights is not None
            return stock_weights(exposures)
        mixing = self._state.weights["mixing"][..., : len(panel.names) + 1]
        amounts = np.tensordot(exposures, mixing, 2) / len(mixing)
        return managed_weights(panel, amounts, self._min_stocks)

    def _regression_weights(
        self, panel: Panel, matrices: list[Singles], exposures: Floats
    ) -> Floats:
        from infobottle.pricing.networks.stock_weights import regression_weights

        device = self._device()
        with device.working():
            networks = self._loading_networks(device)
            return regression_weights(networks, device, panel, matrices, exposures)

    def _layers(self, panel: Panel, seed: int) -> list[Singles]:
        if wide := self._widened(panel):
            return [layer[wide.rows] for layer in self._layers(wide.panel, seed)]
        device = self._device()
        with device.working():
            architecture, parameters = self._loading_networks(device, slice(seed, seed + 1))
            months = _fused_pass(architecture, pack_returns(panel, 1.0), device)
            return months.activations(parameters)

    def _errors_without(self, panel: Panel, values: FittedValues) -> Floats:
        if wide := self._widened(panel):
            return self._errors_without(wide.panel, values)
        weights, (seeds, k) = self._state.weights, self._state.active.shape
        if not self.hidden:
            means = weights["head.weight"][..., :k]
            coefficients = np.tensordot(values.factors, means, ([1, 2], [0, 2]))
            return errors_without_each(panel, values.fitted, coefficients / seeds)
        device, errors = self._device(), np.zeros(len(panel.names) + 1)
        with device.working():
            (architecture, parameters), t = self._loading_networks(device), 0
            for block in blocks(panel):
                packed = pack(block, chunks=True)
                months = _fused_pass(architecture, packed, device)
                for month in range(len(block.months)):
                    returns = block.returns[month_rows(block, month)]
                    variants = months.without_each(parameters, month, values.factors[t + month])
                    errors += np.concatenate([errors_of_each(returns, part) for part in variants])
                t += len(block.months)
        return errors[:-1] - errors[-1]

    def _directions(self) -> Floats:
        weights = self._state.weights
        if "directions" in weights:
            return weights["directions"]
        # A stored model may lack them. Its loadings lie in the span of its last layer's weights.
        head = np.concatenate([weights["head.weight"], weights["head.bias"][:, None]], axis=1)
        means = head[..., : self.n_factors].astype(np.float64)
        return spanned_directions(means.mT @ means, self._state.active, _WEIGHT_RANK_TOLERANCE)

    def _check_weights(self) -> None:
        self._architecture(len(self._state.names)).join(self._state.weights)

    def _factor_constants(self) -> Floats:
        if not self.factor_bias:
            return super()._factor_constants()
        return self._state.values["scale"] * self._state.weights["mixing"][..., -1].astype(float)


def _check_penalties(name: str, values: float | Sequence[float]) -> tuple[float, ...]:
    penalties = tuple(real_number(name, value, maximum=1e6) for value in np.ravel(values))
    if not penalties:
        raise ValueError(f"{name} is empty; pass 0 for no penalty.")
    return penalties


def _check_group_penalty(value: float | Sequence[float] | str) -> GroupPenalty:
    if not isinstance(value, str):
        return _check_penalties("group_penalty", value)
    if value != "auto":
        raise ValueError(f'group_penalty is {value!r}; it must be "auto", or one or more numbers.')
    return "auto"


def _fused_pass(architecture: Architecture, packed: Packed, device: ComputeDevice) -> FusedPass:
    from infobottle.pricing.networks.fused_pass import FusedPass

    return FusedPass(architecture, packed, device)


@public("infobottle.pricing")
class Autoencoder(_Network):
    """The conditional autoencoder of Gu, Kelly and Xiu (2021), with an optional bottleneck.

    A network maps each stock's characteristics to its loadings, and the factors are learned
    mixtures of the month's managed portfolios. All seeds and penalties train together.

    Parameters
    ----------
    n_factors : int
        K, at most 256.
    hidden : sequence of int
        Widths of up to ten hidden layers. CA0 to CA3 are (), (32,), (32, 16) and (32, 16, 8).
    bottleneck : None, float or "auto"
        λ, the weight on the information that loadings keep about characteristics. A factor is
        switched off once λ nears its share of return variance. ``"auto"`` chooses on validation.
    n_seeds : int
        Networks whose fitted values and forecasts are averaged.
    seed : int
        Fixes their starting weights and the order of months.
    device : str
        ``"cpu"``, ``"cuda"`` or ``"cuda:N"``.
    l1 : float or sequence of float
        Penalties on the first layer and the mixtures, of which validation chooses one.
    group_penalty : float, sequence of float or "auto"
        The same for a penalty on the Euclidean norm of each characteristic's first-layer weights,
        which drops characteristics whole. ``"auto"`` is 0.6 over a training month's mean number
        of stocks, and at most 0.003.
    learning_rate : float
        Of Adam, which takes a step on each month.
    max_epochs : int
        The most passes over the training months.
    patience : int
        A network stops this many epochs after its best validation error, and returns to that.
    averaging : float
        The weights that are validated and kept are a moving average, of which each step keeps this
        share. With 0 they are the last step's.
    final_epochs : int
        Once the penalties are chosen, the networks train on the training and validation months
        together for this many epochs, or for as many as they took to stop if that is fewer.
    factor_bias : bool
        Add a constant to each factor. It is no traded return, so the tangency portfolio omits it.
    threads : int, optional
        The most to use, in fitting and in every other method. Results do not depend on it.

    Examples
    --------
    >>> from infobottle.pricing import simulate
    >>> train, validation, test = simulate("linear", n_characteristics=10).split(60, 120)
    >>> model = Autoencoder(n_factors=3, bottleneck=1e-3, n_seeds=2).fit(train, validation)
    >>> model.score(test).total_r2 > 0.3
    True
    >>> [layer.shape[1] for layer in model.layers(test)]
    [10, 32, 3]
    """

    mixes_portfolios = True


@public("infobottle.pricing")
class NeuralIPCA(_Network):
    """The autoencoder's loading network, with factors by regression on each month's loadings.

    It finds factors that no managed portfolio spans, such as one whose loading is the product of
    two characteristics. `Autoencoder` says more of each argument.

    Parameters
    ----------
    n_factors : int
        K, at most 256.
    hidden : sequence of int
        Widths of up to ten hidden layers.
    bottleneck : None, float or "auto"
        λ, the weight on the information that loadings keep about characteristics.
    n_seeds : int
        Networks whose fitted values and forecasts are averaged.
    seed : int
        Fixes their starting weights and the order of months.
    device : str
        ``"cpu"``, ``"cuda"`` or ``"cuda:N"``.
    l1 : float or sequence of float
        Penalties on the first layer, of which validation chooses one.
    group_penalty : float, sequence of float or "auto"
        The same for a penalty on the norm of each characteristic's first-layer weights.
    learning_rate : float
        Of Adam, which takes a step on each month.
    max_epochs : int
        The most passes over the training months.
    patience : int
        A network stops this many epochs after its best validation error, and returns to that.
    averaging : float
        The share of the weights' moving average that each step keeps; 0 for no average.
    final_epochs : int
        The most epochs on the training and validation months together; 0 for none.
    factor_bias : bool
        Must be False, since a regression leaves no room for one.
    threads : int, optional
        The most to use, in fitting and in every other method. Results do not depend on it.

    Examples
    --------
    >>> from infobottle.pricing import simulate
    >>> train, validation, test = simulate("nonlinear", n_characteristics=10).split(60, 120)
    >>> model = NeuralIPCA(n_factors=3, n_seeds=2).fit(train, validation)
    >>> model.score(test).total_r2 > 0.3
    True
    """

    mixes_portfolios = False

    def __init__(
        self,
        n_factors: int = 6,
        hidden: Sequence[int] = (32, 16),
        bottleneck: penalty.Bottleneck = None,
        n_seeds: int = 10,
        seed: int = 0,
        device: str = "cpu",
        *,
        l1: float | Sequence[float] = (1e-4,),
        group_penalty: float | Sequence[float] | Literal["auto"] = "auto",
        learning_rate: float = 0.01,
        max_epochs: int = 100,
        patience: int = 10,
        averaging: float = 0.99,
        final_epochs: int = 10,
        factor_bias: bool = False,
        threads: int | None = None,
    ) -> None:
        super().__init__(
            n_factors,
            hidden,
            bottleneck,
            n_seeds,
            seed,
            device,
            l1=l1,
            group_penalty=group_penalty,
            learning_rate=learning_rate,
            max_epochs=max_epochs,
            patience=patience,
            averaging=averaging,
            final_epochs=final_epochs,
            factor_bias=factor_bias,
            threads=threads,
        )
