"""Several networks of one shape, run over a panel's months by the fused kernels.

One pass gives each model's loss and gradient, or its factors and fitted values. The tensors that
it takes are the fields of ``Job`` in csrc/pricing/network_layout.hpp.
"""

import copy
from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from infobottle import _native
from infobottle._native import network_chunk, network_result_rows, network_summary_rows
from infobottle.common.arrays import Floats
from infobottle.pricing.models.identification import AnyFloor
from infobottle.pricing.models.packing import Packed, Singles, aligned
from infobottle.pricing.networks.device import ComputeDevice
from infobottle.pricing.networks.parameters import Architecture

#: Stocks times models to a pass, when every characteristic is taken out in turn.
_VARIANT_ROWS = 2**20
#: Entries of the months' Gram matrices to hold at a time.
_GRAM_VALUES = 2**21


class FusedPass:
    """Packed months on a device, for any number of models of one architecture to pass over.

    ``penalties`` is (models, 3): λ, L1 and the group penalty. ``month`` holds positions among the
    months.
    """

    def __init__(self, architecture: Architecture, packed: Packed, device: ComputeDevice) -> None:
        self.architecture, self.device, self.table = architecture, device, packed.table
        self._packed, self.blanks = packed, packed.blanks
        self.positions = device.put(np.arange(len(self.table)), np.int64)
        self.chunks = device.put(packed.chunks)
        # A factor bias is the weight on one more portfolio, whose return is always 1.
        portfolios = np.ones((len(self.table), architecture.n_portfolios))
        if architecture.n_portfolios and packed.portfolios is not None:
            portfolios[:, : packed.portfolios.shape[1]] = packed.portfolios
        self.portfolios = device.put(portfolios)
        months = device.put(self.table.view(np.int64), np.int64)
        self._inputs = {"months": months, "data": self.chunks, "portfolios": self.portfolios}
        if packed.characteristics is not None:
            self._inputs["characteristics"] = device.put(packed.characteristics)
        self._n_chunks = (-(-self.table["n_stocks"] // network_chunk)).tolist()
        self._max_chunks = max(self._n_chunks)
        self._workspace = device.empty(0)
        #: Of the last regressions that had a floor, as they were solved: (months, models, K, K).
        self.last_matrices: Singles = np.empty((1, 0), np.float32)

    def followed_by(self, later: "FusedPass") -> "FusedPass":
        """These months and then the later ones, as one. Both must be packed alike."""
        first, second = self._packed, later._packed
        table = second.table.copy()
        table["first_chunk"] += len(first.chunks)
        table["first_row"] += first.table["n_stocks"].sum()
        chunks = aligned(len(first.chunks) + len(second.chunks), *first.chunks.shape[1:])
        np.concatenate([first.chunks, second.chunks], out=chunks)
        joined = replace(
            first,
            table=np.concatenate([first.table, table]),
            chunks=chunks,
            blanks=np.concatenate([first.blanks, second.blanks]),
        )
        if first.portfolios is not None:
            portfolios = np.concatenate([first.portfolios, second.portfolios])
            joined = replace(joined, portfolios=portfolios)
        return FusedPass(self.architecture, joined, self.device)

    def run(self, parameters: Tensor, penalties: Tensor, month: Tensor, **outputs: Any) -> None:
        """One pass over each month in ``month``. ``outputs`` are ``loss`` and optional fields."""
        models = {"parameters": parameters, "penalties": penalties, "month": month}
        job = _native.NetworkJob(
            self.architecture.shape, self.table, **self._inputs, **models, **outputs
        )
        if (size := self.device.call("network_workspace", job)) > self._workspace.numel():
            self._workspace = self.device.empty(size)
        job.set_workspace(self._workspace)
        self.device.call("run_network", job)

    def held_out_errors(
        self, parameters: Tensor, penalties: Tensor, months: Any = slice(None)
    ) -> NDArray[np.float64]:
        """Each model's held-out sum of squares, over the months that ``months`` indexes."""
        errors = self.device.empty(len(self.positions), len(parameters))
        self.run(parameters, penalties, self.positions, loss=errors)
        return errors.numpy(force=True)[months].sum(axis=0, dtype=np.float64)

    def mean_grams(self, parameters: Tensor) -> Floats:
        """Each model's mean μ μ' over the known returns, (models, K, K)."""
        # Only a pass with regression factors forms them, so any mixing matrix is left out.
        bare = copy.copy(self)
        bare.architecture = replace(self.architecture, n_portfolios=0)
        bare._inputs = self._inputs | {"portfolios": self.device.empty(0)}
        parameters = parameters[:, : bare.architecture.shape.n_parameters].contiguous()
        n, k = len(parameters), self.architecture.n_factors
        total = np.zeros((n, k, k))
        for months in self._batches(n):
            positions = self.positions[months]
            loss = self.device.empty(len(positions), n)
            grams = self.device.empty(len(positions), n, k, k)
            bare.run(parameters, self._no_penalties(n), positions, loss=loss, grams=grams)
            total += grams.numpy(force=True).sum(axis=0, dtype=np.float64)
        return total / self.table["n_known"].sum()

    def summaries(
        self, parameters: Tensor, penalties: Tensor, floor: AnyFloor | None = None
    ) -> dict[str, Singles]:
        """The factors, and the sums of μ² and σ² over known returns; each (months, models, K)."""
        batches = self._batches(len(parameters))
        summary = np.concatenate([self._summary(parameters, penalties, m, floor) for m in batches])
        return dict(zip(network_summary_rows, np.moveaxis(summary, -2, 0), strict=True))

    def explain(
        self,
        parameters: Tensor,
        penalties: Tensor,
        month: int,
        premia: Tensor,
        n_seeds: int,
        floor: AnyFloor | None = None,
    ) -> tuple[Singles, Singles]:
        """Every model's factors, and the values (ensembles, ``network_result_rows``, stocks).

        Each run of ``n_seeds`` models is an ensemble, over which the values are averaged.
        """
        rows, months = self._empty_rows(len(penalties), n_seeds), slice(month, month + 1)
        summary = self._summary(parameters, penalties, months, floor, premia=premia, rows=rows)
        return summary[0, :, network_summary_rows.index("factors")], self._mean_of_seeds(
            rows, month
        )

    def _batches(self, n_models: int) -> list[slice]:
        size = max(_GRAM_VALUES // (n_models * self.architecture.n_factors**2), 1)
        return [slice(start, start + size) for start in range(0, len(self.table), size)]

    def _summary(
        self,
        parameters: Tensor,
        penalties: Tensor,
        months: slice,
        floor: AnyFloor | None,
        **fields: Any,
    ) -> Singles:
        """The Job's ``summary`` for these months. If one is below the floor, they pass again."""
        positions, k = self.positions[months], self.architecture.n_factors
        shape = (len(positions), len(penalties))
        summary = self.device.empty(*shape, len(network_summary_rows), k)
        fields |= {"loss": self.device.empty(*shape), "summary": summary}
        if floor is None or self.architecture.n_portfolios:
            self.run(parameters, penalties, positions, **fields)
            return summary.numpy(force=True)
        grams = self.device.empty(*shape, k, k)
        self.run(parameters, penalties, positions, grams=grams, **fields)
        variances = summary.numpy(force=True)[..., network_summary_rows.index("variances"), :]
        matrices = grams.numpy(force=True).copy()
        np.einsum("tmkk->tmk", matrices)[...] += variances
        additions = floor.additions(matrices, self.table["n_known"][months], self.blanks[months])
        self.last_matrices = matrices
        if additions is not None:
            matrices += additions
            self.run(
                parameters, penalties, positions, additions=self.device.put(additions), **fields
            )
        return summary.numpy(force=True)

    def without_each(self, parameters: Tensor, month: int, factors: Floats) -> Iterator[Singles]:
        """The ensemble's fitted values with each characteristic at zero in turn, then with none.

        They come in batches, (variants, stocks). The first layer's products are formed only once.
        """
        put, n_seeds, n_chunks = self.device.put, len(parameters), self._n_chunks[month]
        width, units = (*self.architecture.widths, 2 * self.architecture.n_factors)[:2]
        weights = parameters[:, : width * units].reshape(n_seeds, width, units).mT.flatten(0, 1)
        inputs = self.chunks[self.table["first_chunk"][month] :][:n_chunks, :width, :network_chunk]
        products = self.device.empty(self._max_chunks, n_seeds * units, network_chunk)
        torch.bmm(weights.expand(n_chunks, -1, -1), inputs, out=products[:n_chunks])
        size = -(-_VARIANT_ROWS // (n_seeds * self._max_chunks * network_chunk))
        for start in range(0, width + 1, size):
            count = min(size, width + 1 - start)
            # With the month's own factors as the premia, the forecasts are the fitted values.
            given = {"premia": put(np.tile(factors, (count, 1))), "first_products": products}
            penalties = self._no_penalties(count * n_seeds)
            rows = self._empty_rows(len(penalties), n_seeds)
            outputs = {"loss": self.device.empty(len(penalties)), "rows": rows}
            position = self.positions[month]
            self.run(parameters, penalties, position, first_omitted=start, **given, **outputs)
            yield self._mean_of_seeds(rows[:, :, network_result_rows.index("forecast")], month)

    def activations(self, parameters: Tensor) -> list[Singles]:
        """One model's hidden layers and then its loadings, each (rows, width), in all months."""
        widths = [*self.architecture.hidden, self.architecture.n_factors]
        n_rows = int(self.table["n_stocks"].sum())
        units, loss = self.device.empty(sum(widths) * n_rows), self.device.empty(len(self.table))
        self.run(parameters, self._no_penalties(1), self.positions, loss=loss, activations=units)
        layers = np.split(units.numpy(force=True), n_rows * np.cumsum(widths[:-1], dtype=int))
        return [layer.reshape(n_rows, -1) for layer in layers]

    def _no_penalties(self, n_models: int) -> Tensor:
        return self.device.put(np.zeros((n_models, len(_native.network_penalties))))

    def _empty_rows(self, n_models: int, n_seeds: int) -> Tensor:
        """The Job's ``rows`` for one month, as (ensembles, seeds, result rows, padded stocks)."""
        length = self._max_chunks * network_chunk
        return self.device.empty(n_models // n_seeds, n_seeds, len(network_result_rows), length)

    def _mean_of_seeds(self, rows: Tensor, month: int) -> Singles:
        """Adds a seed at a time, as torch's sum may round equal stocks apart and break a tie."""
        stocks = self.table["n_stocks"][month]
        if self.device.gpu:
            total = reduce(torch.add, rows[..., :stocks].unbind(1)).numpy(force=True)
        else:
            total = rows.numpy()[..., :stocks].sum(axis=1)
        return total / rows.shape[1]


class MonthLoss(torch.autograd.Function):
    """Each model's mean loss on one month. The fused pass finds the gradient along with it."""

    @staticmethod
    def forward(
        ctx: Any, parameters: Tensor, months: FusedPass, penalties: Tensor, month: Tensor
    ) -> Tensor:
        loss, gradient = months.device.empty(len(penalties)), torch.empty_like(parameters)
        months.run(parameters, penalties, month, loss=loss, gradient=gradient)
        ctx.save_for_backward(gradient)
        return loss

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor, None, None, None]:
        return ctx.saved_tensors[0] * upstream[0].unsqueeze(1), None, None, None
