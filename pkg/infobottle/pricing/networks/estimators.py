"""The models whose loadings come from a neural network: the autoencoder and NeuralIPCA.

Torch takes seconds to import, so the modules that use it load only when a network first runs.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from importlib.util import find_spec
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from infobottle.common.checks import real_number, thread_count, whole_number
from infobottle.common.extras import require
from infobottle.pricing.data.panel import Panel, blocks, month_rows
from infobottle.pricing.evaluation.portfolios import RunningMean
from infobottle.pricing.models import penalty as ib
from infobottle.pricing.models.base import Model
from infobottle.pricing.models.checks import Fits, Fitted, Progress, training_parts
from infobottle.pricing.models.packing import Floats, Singles, pack, pack_returns, return_scale
from infobottle.pricing.models.regression import errors_without_each
from infobottle.pricing.networks.parameters import Architecture

if TYPE_CHECKING:
    from torch import Tensor

    from infobottle.pricing.networks.fused_pass import Processor, Stack

MAX_LAYERS, MAX_WIDTH, MAX_SEEDS = 10, 2048, 1000


class _Network(Model):
    mixes_portfolios: ClassVar[bool]
    factor_bias = False

    def __init__(
        self,
        n_factors: int = 6,
        hidden: Sequence[int] = (32,),
        bottleneck: ib.Bottleneck = None,
        n_seeds: int = 10,
        seed: int = 0,
        device: str = "cpu",
        *,
        l1: float | Sequence[float] = (1e-4, 1e-3),
        learning_rate: float = 0.01,
        max_epochs: int = 100,
        patience: int = 15,
        factor_bias: bool = False,
        threads: int | None = None,
    ) -> None:
        super().__init__(n_factors)
        if not find_spec("torch"):
            require("torch", "pricing")
        if not isinstance(hidden, Sequence | np.ndarray) or len(hidden) > MAX_LAYERS:
            raise ValueError(
                f"hidden is {hidden!r}; it must be up to {MAX_LAYERS} widths, such as (32, 16)."
            )
        self.hidden = tuple(whole_number("hidden", width, maximum=MAX_WIDTH) for width in hidden)
        self.bottleneck = ib.check_bottleneck(bottleneck)
        self.n_seeds = whole_number("n_seeds", n_seeds, maximum=MAX_SEEDS)
        self.seed = whole_number("seed", seed, 0)
        self.device = str(device)
        if not re.fullmatch(r"cpu|cuda(:\d+)?", self.device):
            raise ValueError(f'device is {device!r}; it must be "cpu", "cuda" or like "cuda:1".')
        self.l1 = tuple(real_number("l1", value, maximum=1e6) for value in np.ravel(l1))
        if not self.l1:
            raise ValueError("l1 is empty; pass 0 for no penalty.")
        self.learning_rate = real_number("learning_rate", learning_rate, 1e-12, 10)
        self.max_epochs = whole_number("max_epochs", max_epochs)
        self.patience = whole_number("patience", patience)
        if factor_bias and not self.mixes_portfolios:
            raise ValueError("factor_bias applies only to the Autoencoder.")
        self.factor_bias = bool(factor_bias)
        self.threads = thread_count(threads) or None

    @property
    def l1_(self) -> float:
        """The L1 penalty in use."""
        return self._state.values["l1"]

    def _architecture(self, n_characteristics: int) -> Architecture:
        portfolios = (n_characteristics + 1 + self.factor_bias) * self.mixes_portfolios
        return Architecture(n_characteristics, self.hidden, self.n_factors, portfolios)

    def _processor(self) -> Processor:
        from infobottle.pricing.networks.fused_pass import Processor

        return Processor.open(self.device, self.threads or 0)

    def _stack(self, panel: Panel, scale: float, processor: Processor, held_out: bool) -> Stack:
        """The autoencoder's held-out values are meaningful only if asked for."""
        wanted = {"portfolios": True, "leave_out": held_out} if self.mixes_portfolios else {}
        packed = pack(panel, scale, chunks=True, threads=processor.threads, **wanted)
        return processor.stack(self._architecture(len(panel.names)), packed)

    def _estimate(self, panel: Panel, validation: Panel | None, progress: Progress) -> Fitted:
        from infobottle.pricing.networks.training import Schedule, train

        if not panel.names:
            raise ib.UnavailableError("The panel has no characteristics for a network to use.")
        panel, validation = training_parts(panel, validation)
        scale, processor = return_scale(panel), self._processor()
        architecture, seeds = self._architecture(len(panel.names)), self.n_seeds
        with processor.working():
            everything = dict.fromkeys(["chunks", "moments", "portfolios"], True)
            packed = pack(panel, scale, threads=processor.threads, **everything)
            lambda_max = ib.spectrum(packed.moments, packed.table[:, 2]).lambda_max
            early = processor.stack(architecture, packed)
            late = self._stack(validation, scale, processor, held_out=True)

            # Every candidate starts from the same seeds, so that comparisons are paired.
            grid = [(v, l1) for v in ib.candidates(self.bottleneck, lambda_max) for l1 in self.l1]
            order, *starts = np.random.default_rng(self.seed).spawn(1 + seeds)
            initial = np.tile([architecture.initial(start) for start in starts], (len(grid), 1))
            penalties = np.repeat(grid, seeds, axis=0).astype(np.float32)
            schedule = Schedule(self.learning_rate, self.max_epochs, self.patience)
            best, epochs = train(early, late, initial, penalties, schedule, order, progress)

            models = processor.put(best), processor.put(penalties)
            summaries = early.summaries(*models)[early.n_known > 0]
            later, errors = _validate(late, models, validation, scale, seeds)

        squares, variances = summaries[:, :, 1:].sum(axis=0, dtype=np.float64).transpose(1, 0, 2)
        active = (squares > variances) | (penalties[:, :1] == 0)
        n_active = active.reshape(len(grid), -1).sum(axis=1) / seeds
        lambdas, l1s = map(list, zip(*grid, strict=True))
        choice = ib.choose(lambdas, errors, n_active, lambda_max)
        chosen = slice(choice * seeds, (choice + 1) * seeds)
        columns = {"bottleneck": lambdas, "l1": l1s, "n_active": n_active.tolist()}
        columns["epochs"] = epochs.reshape(len(grid), -1).mean(axis=1).tolist()
        values = {
            "scale": scale,
            "lambda_max": lambda_max,
            "bottleneck": lambdas[choice] or None,
            "l1": l1s[choice],
            "candidates": ib.describe(errors, validation, **columns),
        }
        history = np.concatenate([summaries[:, chosen, 0], later[:, chosen]], dtype=np.float64)
        weights = {name: part.copy() for name, part in architecture.split(best[chosen]).items()}
        return Fitted(weights, scale * history, active[chosen], values)

    def _models(self, processor: Processor, seeds: slice = slice(None)) -> tuple[Tensor, Tensor]:
        weights = {name: part[seeds] for name, part in self._state.weights.items()}
        parameters = self._architecture(len(self._state.names)).join(weights)
        penalties = np.full((len(parameters), 2), [self.bottleneck_ or 0.0, self.l1_])
        return processor.put(parameters), processor.put(penalties)

    def _loading_networks(
        self, processor: Processor, seeds: slice = slice(None)
    ) -> tuple[Architecture, Tensor]:
        """Autoencoders with one idle mixture, which spend no time on factors."""
        architecture = replace(self._architecture(len(self._state.names)), n_portfolios=1)
        weights = self._state.weights | {"mixing": np.zeros(self._state.active.shape)}
        parameters = architecture.join({name: part[seeds] for name, part in weights.items()})
        return architecture, processor.put(parameters)

    def _fits(self, panel: Panel, premia: RunningMean | None, held_out: bool) -> Fits:
        scale, processor = self._state.values["scale"], self._processor()
        shape, t = self._state.active.shape, 0
        factors, rows = np.empty((len(panel.months), *shape)), np.empty((3, len(panel.returns)))
        running = premia or RunningMean(factors[:0])
        with processor.working():
            models = self._models(processor)
            for block in blocks(panel):
                stack = self._stack(block, scale, processor, held_out)
                for month, count in enumerate(stack.n_known):
                    expected = processor.put(running.mean / scale)
                    factors[t], rows[:, month_rows(panel, t)] = stack.explain(
                        *models, month, expected, shape[0]
                    )
                    factors[t] *= scale
                    if count:
                        running.add(factors[t])
                    t += 1
        rows *= scale
        return Fits(factors, *rows)

    def _factors(self, panel: Panel, seed: int) -> Floats:
        scale = self._state.values["scale"]
        if self.mixes_portfolios:
            portfolios = pack(panel, scale, portfolios=True, threads=self.threads or 0).portfolios
            mixing = self._state.weights["mixing"][seed, :, : portfolios.shape[1]]
            return scale * portfolios @ mixing.T + self._factor_constants()[seed]
        processor = self._processor()
        with processor.working():
            packed = pack_returns(panel, scale, processor.threads)
            stack = processor.stack(self._architecture(len(panel.names)), packed)
            summaries = stack.summaries(*self._models(processor, slice(seed, seed + 1)))
        return scale * summaries[:, 0, 0].astype(np.float64)

    def _layers(self, panel: Panel, seed: int) -> list[Singles]:
        processor = self._processor()
        with processor.working():
            architecture, parameters = self._loading_networks(processor, slice(seed, seed + 1))
            stack = processor.stack(architecture, pack_returns(panel, 1.0, processor.threads))
            return stack.activations(parameters)

    def _errors_without(self, panel: Panel, fits: Fits) -> Floats:
        weights, (seeds, k) = self._state.weights, self._state.active.shape
        if not self.hidden:
            slopes = np.tensordot(fits.factors, weights["head.weight"][..., :k], ([1, 2], [0, 2]))
            return errors_without_each(panel, fits.fitted, slopes / seeds)
        processor, errors = self._processor(), np.zeros(len(panel.names) + 1)
        with processor.working():
            (architecture, parameters), t = self._loading_networks(processor), 0
            for block in blocks(panel):
                packed = pack(block, chunks=True, threads=processor.threads)
                stack = processor.stack(architecture, packed)
                for month in range(len(block.months)):
                    returns = block.returns[month_rows(block, month)]
                    variants = stack.without_each(parameters, month, fits.factors[t + month])
                    errors += np.concatenate([_errors(returns, fitted) for fitted in variants])
                t += len(block.months)
        return errors[:-1] - errors[-1]

    def _factor_constants(self) -> Floats:
        if not self.factor_bias:
            return super()._factor_constants()
        return self._state.values["scale"] * self._state.weights["mixing"][..., -1].astype(float)


def _errors(returns: Floats, fitted: Floats) -> Floats:
    """The sum of squared errors of each row of ``fitted``, over the known returns."""
    errors = returns - fitted
    errors[:, np.isnan(returns)] = 0
    return np.einsum("ij,ij->i", errors, errors)


def _validate(
    stack: Stack, models: tuple[Tensor, Tensor], panel: Panel, scale: float, n_seeds: int
) -> tuple[Singles, Floats]:
    """By known month: every model's factors, and each candidate's held-out error as an ensemble."""
    premia = stack.processor.put(np.zeros((len(models[0]), stack.architecture.n_factors)))
    history, errors = [], []
    for month in np.flatnonzero(stack.n_known).tolist():
        factors, rows = stack.explain(*models, month, premia, n_seeds)
        returns = panel.returns[month_rows(panel, month)]
        history.append(factors)
        errors.append(_errors(returns, scale * rows[:, 1]))
    return np.array(history), np.array(errors).T


class Autoencoder(_Network):
    """The conditional autoencoder of Gu, Kelly and Xiu (2021), with an optional bottleneck.

    A network maps each stock's characteristics to its loadings, and the factors are learned
    mixtures of the month's managed portfolios. All seeds and penalties train as one stack.

    Parameters
    ----------
    n_factors : int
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
    learning_rate : float
    max_epochs, patience : int
        A network stops ``patience`` epochs after its best validation error, and returns to that.
    factor_bias : bool
        Add a constant to each factor. It is no traded return, so the tangency portfolio omits it.
    threads : int, optional
        Results do not depend on it.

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


class NeuralIPCA(_Network):
    """The autoencoder's loading network, with factors by regression on each month's loadings.

    It finds factors that no managed portfolio spans, such as one whose loading is the product of
    two characteristics. The arguments are those of ``Autoencoder``, except for ``factor_bias``.

    Examples
    --------
    >>> from infobottle.pricing import simulate
    >>> train, validation, test = simulate("nonlinear", n_characteristics=10).split(60, 120)
    >>> model = NeuralIPCA(n_factors=3, n_seeds=2).fit(train, validation)
    >>> model.score(test).total_r2 > 0.3
    True
    """

    mixes_portfolios = False
