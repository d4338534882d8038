"""The fit of a network: every seed and candidate penalty trains together, and one is chosen.

Training is by Adam, a month a step. Each model stops on its own, by its validation error.
"""

import threading
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from infobottle import _native
from infobottle.common.arrays import Floats
from infobottle.pricing.data.panel import Panel, known_counts, month_rows
from infobottle.pricing.evaluation.scores import errors_of_each
from infobottle.pricing.models import penalty
from infobottle.pricing.models.identification import (
    Floor,
    ample_months,
    min_stocks,
    reported_columns,
    spanned_directions,
)
from infobottle.pricing.models.moments import moments_of
from infobottle.pricing.models.packing import Singles, in_order_of_content, pack, return_scale
from infobottle.pricing.models.state import ModelState, Progress
from infobottle.pricing.networks.device import ComputeDevice
from infobottle.pricing.networks.fused_pass import FusedPass, MonthLoss
from infobottle.pricing.networks.parameters import Architecture

#: The regression's ridge hides a direction whose share of the loadings' mean square is this small.
_RANK_TOLERANCE = _native.network_ridge
#: Torch allows one capture of a CUDA graph at a time in a process.
_capturing = threading.Lock()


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
        self._ones = self.device.put(np.ones(len(penalties)))  # the losses are summed
        self._gradient = torch.empty_like(state[0])
        updated = dict(zip(("parameters", "mean", "square"), state, strict=True))
        self._adam = _native.AdamJob(self.rate, self._step, self._gradient, **updated)
        self._is_captured = False

    def keep(self, models: NDArray[np.intp]) -> None:
        """Drop all other models, so that they cost nothing more."""
        index = self.device.put(models, np.int64)
        self._set_state(self._state.index_select(1, index), self.penalties.index_select(0, index))

    def step(self) -> None:
        loss = MonthLoss.apply(self.parameters, self.months, self.penalties, self._month)
        (gradient,) = torch.autograd.grad(loss, self.parameters, self._ones)
        self._gradient.copy_(gradient)
        self.device.call("run_adam", self._adam)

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
        with _capturing, torch.cuda.stream(torch.cuda.Stream()):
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
    # A thin month would weigh as much as any other in a step, and far more in the held-out error.
    counts, k = months.table["n_known"], months.architecture.n_factors
    stepping = np.flatnonzero(ample_months(counts, counts, k))
    judging = ample_months(validation.table["n_known"], counts, k)
    for epoch in range(1, options.max_epochs + 1):
        trainer.epoch(generator.permutation(stepping))
        errors = validation.held_out_errors(trainer.parameters, trainer.penalties, judging)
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
    panel, validation = in_order_of_content(panel), in_order_of_content(validation)
    scale, seeds, counts = return_scale(panel), options.n_seeds, known_counts(panel)
    lambda_max = penalty.spectrum(*moments_of([panel], scale)).lambda_max
    mixes, fewest = architecture.n_portfolios > 0, min_stocks(counts)
    packed = pack(panel, scale, chunks=True, portfolios=mixes, min_stocks=fewest)
    early = FusedPass(architecture, packed, device)
    packed = pack(validation, scale, chunks=True, leave_out=mixes, min_stocks=fewest)
    late = FusedPass(architecture, packed, device)
    del panel  # It is a copy, which training no longer needs.

    # Every candidate starts from the same seeds, so that comparisons are paired.
    grid = list(product(penalty.candidates(options.bottleneck, lambda_max), options.l1))
    order, *starts = np.random.default_rng(options.seed).spawn(1 + seeds)
    initial = np.tile([architecture.initial(start) for start in starts], (len(grid), 1))
    penalties = np.repeat(grid, seeds, axis=0).astype(np.float32)
    best, epochs = train(early, late, initial, penalties, options, order, progress)

    models = device.put(best), device.put(penalties)
    grams = early.mean_grams(models[0])
    variances = early.summaries(*models)["variances"].sum(axis=0, dtype=np.float64) / counts.sum()
    no_bottleneck = penalties[:, _native.network_penalties.index("bottleneck")] == 0
    active = (np.einsum("mkk->mk", grams) > variances) | no_bottleneck[:, None]
    directions = spanned_directions(grams, active, _RANK_TOLERANCE)
    n_active = directions.any(axis=1).reshape(len(grid), -1).sum(axis=1) / seeds
    references = grams + variances[:, None, :] * np.eye(architecture.n_factors)
    reported = reported_columns(early.blanks, counts)
    floor = Floor(references, fewest, _native.network_ridge, reported)
    later_factors, errors = _validate(late, models, validation, scale, seeds, floor)
    lambdas, l1s = map(list, zip(*grid, strict=True))
    choice = penalty.choose(lambdas, errors, n_active, lambda_max)

    columns = {"bottleneck": lambdas, "l1": l1s, "n_active": n_active.tolist()}
    columns["epochs"] = epochs.reshape(len(grid), -1).mean(axis=1).tolist()
    values = {
        "scale": scale,
        **floor.values,
        "lambda_max": lambda_max,
        "bottleneck": lambdas[choice] or None,
        "l1": l1s[choice],
        "candidates": penalty.describe(errors, validation, **columns),
    }
    chosen = slice(choice * seeds, (choice + 1) * seeds)
    floor = Floor(references[chosen], fewest, _native.network_ridge, reported)
    factors = early.summaries(models[0][chosen], models[1][chosen], floor)["factors"][counts > 0]
    history = np.concatenate([factors, later_factors[:, chosen]]).astype(np.float64)
    weights: dict[str, NDArray[Any]] = architecture.split(best[chosen])
    weights |= {"reference": references[chosen], "directions": directions[chosen]}
    weights = {name: part.copy() for name, part in weights.items()}
    return ModelState(weights, scale * history, active[chosen], values)


def _validate(
    months: FusedPass,
    models: tuple[Tensor, Tensor],
    panel: Panel,
    scale: float,
    n_seeds: int,
    floor: Floor,
) -> tuple[Singles, Floats]:
    """By known month: every model's factors, and each candidate's held-out error as an ensemble."""
    premia = months.device.put(np.zeros((len(models[0]), months.architecture.n_factors)))
    history, errors = [], []
    for month in np.flatnonzero(months.table["n_known"]).tolist():
        factors, rows = months.explain(*models, month, premia, n_seeds, floor)
        history.append(factors)
        held_out = scale * rows[:, _native.network_result_rows.index("held_out")]
        errors.append(errors_of_each(panel.returns[month_rows(panel, month)], held_out))
    return np.array(history), np.array(errors).T
