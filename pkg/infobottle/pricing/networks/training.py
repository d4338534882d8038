"""The fit of a network: every seed and candidate penalty trains together, and one is chosen.

Each model stops on its own, by the validation error of its averaged weights. The chosen candidate
then trains for a few last epochs on the training and validation months together.
"""

from itertools import product
from typing import Any, NamedTuple

import numpy as np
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
from infobottle.pricing.networks.fused_pass import FusedPass
from infobottle.pricing.networks.parameters import Architecture, GroupPenalty
from infobottle.pricing.networks.trainer import Trainer

#: The regression's ridge hides a direction whose share of the loadings' mean square is this small.
_RANK_TOLERANCE = _native.network_ridge
#: The group penalty "auto" is this over a month's mean number of stocks: like a prior, it counts
#: for less as the data grow. bench/pricing_quality.py checks it at 200 and at 5,700 stocks.
GROUP_PENALTY_STOCKS = 0.6
#: With fewer stocks than this, the penalty grows no further.
_FEWEST_STOCKS = 200
#: A validation return is wild if it is this many times the largest training return.
_WILD_MULTIPLE = 2


class TrainingOptions(NamedTuple):
    bottleneck: penalty.Bottleneck
    l1: tuple[float, ...]
    group_penalty: GroupPenalty
    n_seeds: int
    seed: int
    learning_rate: float
    max_epochs: int
    patience: int
    averaging: float
    final_epochs: int


def train(
    months: FusedPass,
    validation: FusedPass,
    parameters: Singles,
    penalties: Singles,
    options: TrainingOptions,
    generator: np.random.Generator,
    progress: Progress = None,
) -> tuple[Singles, NDArray[np.int64]]:
    """Each model's averaged parameters at their lowest held-out validation error, and its epoch."""
    trainer = Trainer(months, parameters, penalties, options.learning_rate, options.averaging)
    best, running = parameters.copy(), np.arange(len(parameters))
    lowest, epochs = np.full(len(best), np.inf), np.zeros(len(best), np.int64)
    # A thin month would weigh as much as any other in a step, and far more in the held-out error.
    counts, k = months.table["n_known"], months.architecture.n_factors
    stepping = np.flatnonzero(ample_months(counts, counts, k))
    judging = ample_months(validation.table["n_known"], counts, k)
    for epoch in range(1, options.max_epochs + 1):
        trainer.epoch(generator.permutation(stepping))
        errors = validation.held_out_errors(trainer.average, trainer.penalties, judging)
        better = errors < lowest[running]
        improved = running[better]
        lowest[improved], epochs[improved] = errors[better], epoch
        best[improved] = trainer.average.numpy(force=True)[better]
        if progress:
            progress(epoch, options.max_epochs)
        staying = np.flatnonzero(epoch - epochs[running] < options.patience)
        if not staying.size:
            break
        if len(staying) < len(running):
            running = running[staying]
            trainer.keep(staying)
    if not epochs.all():
        raise _diverged(options)
    return best, epochs


def _train_further(
    months: FusedPass,
    stepping: NDArray[np.intp],
    parameters: Singles,
    penalties: Singles,
    n_epochs: int,
    options: TrainingOptions,
    generator: np.random.Generator,
) -> Singles:
    """The averaged parameters after so many more epochs on the months ``stepping``."""
    trainer = Trainer(months, parameters, penalties, options.learning_rate, options.averaging)
    for _ in range(n_epochs):
        trainer.epoch(generator.permutation(stepping))
    parameters = trainer.average.numpy(force=True)
    if not np.isfinite(parameters).all():
        raise _diverged(options)
    return parameters


def _diverged(options: TrainingOptions) -> ValueError:
    return ValueError(
        f"Training diverged; lower learning_rate from {options.learning_rate:g}, and check "
        "the validation returns for wild values."
    )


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

    def on_device(part: Panel, leave_out: bool = False) -> FusedPass:
        packed = pack(
            part, scale, chunks=True, portfolios=mixes, leave_out=leave_out, min_stocks=fewest
        )
        return FusedPass(architecture, packed, device)

    early, late = on_device(panel), on_device(validation, leave_out=mixes)
    is_wild = _wild_months(panel, validation)
    del panel  # It is a copy, which training no longer needs.

    # Every candidate starts from the same seeds, so that comparisons are paired.
    bottlenecks = penalty.candidates(options.bottleneck, lambda_max)
    grid = list(product(bottlenecks, options.l1, _group_penalties(options.group_penalty, counts)))
    order, *starts, final_order = np.random.default_rng(options.seed).spawn(seeds + 2)
    initial = np.tile([architecture.initial(start) for start in starts], (len(grid), 1))
    penalties = np.repeat(grid, seeds, axis=0).astype(np.float32)
    best, epochs = train(early, late, initial, penalties, options, order, progress)

    # The choice comes before any network has taken a step on the validation months.
    models = device.put(best), device.put(penalties)
    span = _measure_span(early, models, fewest)
    n_active = span.directions.any(axis=1).reshape(len(grid), -1).sum(axis=1) / seeds
    errors = _validation_errors(late, models, validation, scale, seeds, span.floor)
    tried = dict(zip(_native.network_penalties, map(list, zip(*grid, strict=True)), strict=True))
    choice = penalty.choose(tried["bottleneck"], errors, n_active, lambda_max)
    mean_epochs = epochs.reshape(len(grid), -1).mean(axis=1).tolist()
    candidates = penalty.describe(
        errors, validation, **tried, n_active=n_active.tolist(), epochs=mean_epochs
    )
    in_use = {name: column[choice] for name, column in tried.items()}
    chosen = slice(choice * seeds, (choice + 1) * seeds)
    parameters, penalties = best[chosen], penalties[chosen]

    trained_on = early
    # Nothing can stop the last epochs, so networks that soon began to overfit get few of them.
    if n_epochs := min(options.final_epochs, round(mean_epochs[choice])):
        # The join is the fit's peak of memory, so what only the choice needed is freed first.
        late = on_device(validation)
        del validation
        trained_on = early.followed_by(late)
        ample = ample_months(trained_on.table["n_known"], counts, architecture.n_factors)
        stepping = np.flatnonzero(ample & ~is_wild)
        parameters = _train_further(
            trained_on, stepping, parameters, penalties, n_epochs, options, final_order
        )
    models = device.put(parameters), device.put(penalties)
    span = _measure_span(trained_on, models, fewest)
    if not span.directions.any():
        raise penalty.switched_off(in_use["bottleneck"], lambda_max)

    history = np.concatenate([_known_factors(part, models, span.floor) for part in (early, late)])
    weights: dict[str, NDArray[Any]] = architecture.split(parameters)
    weights |= {"reference": span.floor.reference, "directions": span.directions}
    weights = {name: part.copy() for name, part in weights.items()}
    values = {
        "scale": scale,
        **span.floor.values,
        "lambda_max": lambda_max,
        **in_use,
        "bottleneck": in_use["bottleneck"] or None,
        "candidates": candidates,
    }
    return ModelState(weights, scale * history, span.active, values)


def _group_penalties(setting: GroupPenalty, counts: NDArray[np.int64]) -> tuple[float, ...]:
    """The group penalties to try, for training months with these numbers of known returns."""
    if isinstance(setting, str):
        return (GROUP_PENALTY_STOCKS / max(float(counts[counts > 0].mean()), _FEWEST_STOCKS),)
    return setting


def _wild_months(panel: Panel, validation: Panel) -> NDArray[np.bool_]:
    """For the training and then the validation months, whether they hold a wild return.

    One such return can undo the fit, and no held-out error would show it in the last epochs.
    """
    limit = _WILD_MULTIPLE * np.nanmax(np.abs(panel.returns))
    is_wild = np.abs(validation.returns) > limit
    later = [is_wild[month_rows(validation, t)].any() for t in range(len(validation.months))]
    return np.concatenate([np.zeros(len(panel.months), bool), later])


class _Span(NamedTuple):
    """What each model's loadings span over the months that it trained on."""

    active: NDArray[np.bool_]  # (models, K)
    directions: Floats  # (models, K, K): columns that span the active loadings, and zeros
    floor: Floor  # under a month's regression


def _measure_span(months: FusedPass, models: tuple[Tensor, Tensor], fewest: float) -> _Span:
    """The span of these parameters and penalties, with a floor of ``fewest`` stocks."""
    parameters, penalties = models
    counts, k = months.table["n_known"], months.architecture.n_factors
    grams = months.mean_grams(parameters)
    variances = months.summaries(*models)["variances"].sum(axis=0, dtype=np.float64) / counts.sum()
    lambdas = penalties.numpy(force=True)[:, _native.network_penalties.index("bottleneck")]
    active = (np.einsum("mkk->mk", grams) > variances) | (lambdas == 0)[:, None]
    references = grams + variances[:, None, :] * np.eye(k)
    reported = reported_columns(months.blanks, counts)
    floor = Floor(references, fewest, _native.network_ridge, reported)
    return _Span(active, spanned_directions(grams, active, _RANK_TOLERANCE), floor)


def _known_factors(months: FusedPass, models: tuple[Tensor, Tensor], floor: Floor) -> Floats:
    """The factors of the months that have a known return, (months, models, K)."""
    factors = months.summaries(*models, floor)["factors"]
    return factors[months.table["n_known"] > 0].astype(np.float64)


def _validation_errors(
    months: FusedPass,
    models: tuple[Tensor, Tensor],
    panel: Panel,
    scale: float,
    n_seeds: int,
    floor: Floor,
) -> Floats:
    """Each candidate's held-out error as an ensemble, (candidates, known months)."""
    premia = months.device.put(np.zeros((len(models[0]), months.architecture.n_factors)))
    errors = []
    for month in np.flatnonzero(months.table["n_known"]).tolist():
        _, rows = months.explain(*models, month, premia, n_seeds, floor)
        held_out = scale * rows[:, _native.network_result_rows.index("held_out")]
        errors.append(errors_of_each(panel.returns[month_rows(panel, month)], held_out))
    return np.array(errors).T
