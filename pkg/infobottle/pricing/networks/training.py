"""The fit of a network: every seed and candidate penalty trains together, and one is chosen.

Training is by Adam, a month a step. Each model stops on its own, by its validation error.
"""

from itertools import product
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from infobottle import _native
from infobottle.common.arrays import Floats
from infobottle.pricing.data.panel import Panel, month_rows
from infobottle.pricing.evaluation.scores import errors_of_each
from infobottle.pricing.models import penalty
from infobottle.pricing.models.packing import Singles, pack, return_scale
from infobottle.pricing.models.state import ModelState, Progress
from infobottle.pricing.networks.device import ComputeDevice
from infobottle.pricing.networks.fused_pass import FusedPass, MonthLoss
from infobottle.pricing.networks.parameters import Architecture


class Trainer:
    """The models that are still training. On a GPU their step is replayed as a CUDA graph."""

    def __init__(
        self, months: FusedPass, parameters: Singles, penalties: Singles, rate: float
    ) -> None:
        self.months, self.device, self.rate = months, months.device, rate
        self.n_steps = 0
        self._cursor = self.device.put(np.zeros(2), np.int64)
        self._month, self._step = self._cursor
        self._graph: Any = None
        state = np.zeros((3, *parameters.shape), np.float32)  # with Adam's two averages
        state[0] = parameters
        self._set_state(self.device.put(state), self.device.put(penalties))

    def _set_state(self, state: Tensor, penalties: Tensor) -> None:
        self._state, self.penalties = state, penalties
        self.parameters = state[0].detach().requires_grad_()
        self._updated = dict(zip(("parameters", "mean", "square"), state, strict=True))
        self._is_captured = False

    def keep(self, models: NDArray[np.intp]) -> None:
        """Drop all other models, so that they cost nothing more."""
        index = self.device.put(models, np.int64)
        self._set_state(self._state.index_select(1, index), self.penalties.index_select(0, index))

    def step(self) -> None:
        loss = MonthLoss.apply(self.parameters, self.months, self.penalties, self._month)
        (gradient,) = torch.autograd.grad(loss.sum(), self.parameters)
        job = _native.AdamJob(self.rate, self._step, gradient, **self._updated)
        self.device.call("run_adam", job)

    def epoch(self, order: NDArray[np.intp]) -> None:
        numbers = self.n_steps + 1 + np.arange(len(order))
        for cursor in self.device.put(np.column_stack([order, numbers]), np.int64):
            self._cursor.copy_(cursor)
            if self._is_captured:
                self._graph.replay()
                continue
            self.step()
            if self.device.place.type == "cuda":
                self._capture()
        self.n_steps += len(order)

    def _capture(self) -> None:
        """Record the step without running it. Each graph takes over the memory of the last."""
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.stream(torch.cuda.Stream()):
            pool = None if self._graph is None else self._graph.pool()
            graph.capture_begin(pool=pool, capture_error_mode="thread_local")
            try:
                self.step()
            finally:
                graph.capture_end()
        self._graph, self._is_captured = graph, True


class TrainingOptions(NamedTuple):
    bottleneck: penalty.Bottleneck
    l1: tuple[float, ...]
    n_seeds: int
    seed: int
    learning_rate: float
    max_epochs: int
    patience: int


def train(
    months: FusedPass,
    validation: FusedPass,
    parameters: Singles,
    penalties: Singles,
    options: TrainingOptions,
    generator: np.random.Generator,
    progress: Progress = None,
) -> tuple[Singles, NDArray[np.int64]]:
    """Each model's parameters at its lowest held-out validation error, and the epoch of that."""
    trainer = Trainer(months, parameters, penalties, options.learning_rate)
    best, running = parameters.copy(), np.arange(len(parameters))
    lowest, epochs = np.full(len(best), np.inf), np.zeros(len(best), np.int64)
    for epoch in range(1, options.max_epochs + 1):
        trainer.epoch(generator.permutation(np.flatnonzero(months.table["n_known"])))
        errors = validation.held_out_errors(trainer.parameters, trainer.penalties)
        better = errors < lowest[running]
        improved = running[better]
        lowest[improved], epochs[improved] = errors[better], epoch
        best[improved] = trainer.parameters.numpy(force=True)[better]
        if progress:
            progress(epoch, options.max_epochs)
        staying = np.flatnonzero(epoch - epochs[running] < options.patience)
        if not staying.size:
            break
        if len(staying) < len(running):
            running = running[staying]
            trainer.keep(staying)
    if not epochs.all():
        raise ValueError(
            f"Training diverged; lower learning_rate from {options.learning_rate:g}, and check "
            "the validation returns for wild values."
        )
    return best, epochs


def estimate(
    architecture: Architecture,
    panel: Panel,
    validation: Panel,
    options: TrainingOptions,
    device: ComputeDevice,
    progress: Progress,
) -> ModelState:
    """The state of the ensemble whose penalties the validation months choose."""
    scale, seeds, threads = return_scale(panel), options.n_seeds, device.threads
    packed = pack(panel, scale, chunks=True, moments=True, portfolios=True, threads=threads)
    lambda_max = penalty.spectrum(packed.moments, packed.table["n_known"]).lambda_max
    early = FusedPass(architecture, packed, device)
    mixes = architecture.n_portfolios > 0
    packed = pack(validation, scale, chunks=True, leave_out=mixes, threads=threads)
    late = FusedPass(architecture, packed, device)

    # Every candidate starts from the same seeds, so that comparisons are paired.
    grid = list(product(penalty.candidates(options.bottleneck, lambda_max), options.l1))
    order, *starts = np.random.default_rng(options.seed).spawn(1 + seeds)
    initial = np.tile([architecture.initial(start) for start in starts], (len(grid), 1))
    penalties = np.repeat(grid, seeds, axis=0).astype(np.float32)
    best, epochs = train(early, late, initial, penalties, options, order, progress)

    models, known = (device.put(best), device.put(penalties)), early.table["n_known"] > 0
    summaries = {name: part[known] for name, part in early.summaries(*models).items()}
    squares = summaries["mean_squares"].sum(axis=0, dtype=np.float64)
    variances = summaries["variances"].sum(axis=0, dtype=np.float64)
    no_bottleneck = penalties[:, _native.network_penalties.index("bottleneck")] == 0
    active = (squares > variances) | no_bottleneck[:, None]
    n_active = active.reshape(len(grid), -1).sum(axis=1) / seeds
    later_factors, errors = _validate(late, models, validation, scale, seeds)
    lambdas, l1s = map(list, zip(*grid, strict=True))
    choice = penalty.choose(lambdas, errors, n_active, lambda_max)

    columns = {"bottleneck": lambdas, "l1": l1s, "n_active": n_active.tolist()}
    columns["epochs"] = epochs.reshape(len(grid), -1).mean(axis=1).tolist()
    values = {
        "scale": scale,
        "lambda_max": lambda_max,
        "bottleneck": lambdas[choice] or None,
        "l1": l1s[choice],
        "candidates": penalty.describe(errors, validation, **columns),
    }
    chosen = slice(choice * seeds, (choice + 1) * seeds)
    history = np.concatenate([summaries["factors"], later_factors])[:, chosen].astype(np.float64)
    weights = {name: part.copy() for name, part in architecture.split(best[chosen]).items()}
    return ModelState(weights, scale * history, active[chosen], values)


def _validate(
    months: FusedPass, models: tuple[Tensor, Tensor], panel: Panel, scale: float, n_seeds: int
) -> tuple[Singles, Floats]:
    """By known month: every model's factors, and each candidate's held-out error as an ensemble."""
    premia = months.device.put(np.zeros((len(models[0]), months.architecture.n_factors)))
    history, errors = [], []
    for month in np.flatnonzero(months.table["n_known"]).tolist():
        factors, rows = months.explain(*models, month, premia, n_seeds)
        history.append(factors)
        held_out = scale * rows[:, _native.network_result_rows.index("held_out")]
        errors.append(errors_of_each(panel.returns[month_rows(panel, month)], held_out))
    return np.array(history), np.array(errors).T
