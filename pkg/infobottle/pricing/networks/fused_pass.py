"""A stack of networks of one shape, run by the fused kernels on the CPU or a GPU."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cache, reduce
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import threadpoolctl
import torch
from numpy.typing import NDArray
from torch import Tensor

from infobottle import _native
from infobottle.common import devices
from infobottle.pricing.models.packing import CHUNK, Floats, Packed, Singles, aligned
from infobottle.pricing.networks.parameters import Architecture

#: Stocks times models to a pass, when every characteristic is taken out in turn.
_VARIANT_ROWS = 2**20
#: From this size NumPy asks for huge pages, which torch does not, and so has far fewer faults.
_HUGE_VALUES = 2**20


@cache
def _openmp() -> Any:
    torch.get_num_threads()  # torch sets its own count on first use, which would undo a limit
    return threadpoolctl.ThreadpoolController().select(user_api="openmp")


class Processor:
    """Where a stack runs: on ``gpu``, or else on ``threads`` of the CPU (0 for the default)."""

    def __init__(self, gpu: Any = None, threads: int = 0) -> None:
        self.gpu, self.threads = gpu, threads or _native.default_threads()
        self.device = gpu.place if gpu else torch.device("cpu")

    @classmethod
    def open(cls, device: str, threads: int) -> "Processor":
        if device == "cpu":
            return cls(None, threads)
        if (torch.device(device).index or 0) >= torch.cuda.device_count():
            raise RuntimeError(f'device is {device!r}, but torch finds no such GPU; use "cpu".')
        return cls(devices.find_device(device=torch.empty(0, device=device)), threads)

    @contextmanager
    def working(self) -> Iterator[None]:
        """Keeps torch on this thread: its idle workers spin, and would take the kernels' cores."""
        with (
            self.gpu or nullcontext(),
            _openmp().limit(limits=1),
            torch.inference_mode(False),
            torch.enable_grad(),
            torch.autograd.set_multithreading_enabled(False),
        ):
            yield

    def put(self, array: NDArray[Any], dtype: Any = np.float32) -> Tensor:
        """The array as a tensor here, sharing its memory if it can."""
        return torch.from_numpy(np.require(array, dtype, ["C", "W"])).to(self.device)

    def empty(self, *shape: int) -> Tensor:
        if self.device.type == "cpu" and math.prod(shape) > _HUGE_VALUES:
            return torch.from_numpy(aligned(*shape))
        return torch.empty(shape, dtype=torch.float32, device=self.device)

    def stack(self, architecture: Architecture, packed: Packed) -> "Stack":
        return Stack(architecture, packed, self)

    def run(self, kernel: str, job: Any, tasks: int) -> None:
        if self.gpu:
            self.gpu.call(kernel, job.address)
        else:
            getattr(_native, kernel)(job, min(self.threads, tasks))


class Stack:
    """Packed months on a processor, for any number of models of one architecture to pass over.

    ``penalties`` is (models, 2): λ, then L1. ``month`` is an int64 tensor on the processor.
    """

    def __init__(self, architecture: Architecture, packed: Packed, processor: Processor) -> None:
        self.architecture, self.processor = architecture, processor
        self.n_stocks, self.n_known = packed.table[:, 1], packed.table[:, 2]
        self.positions = processor.put(np.arange(len(packed.table)), np.int64)
        self.chunks = processor.put(packed.chunks)
        self._first_chunks = packed.table[:, 0]
        self._table = processor.put(packed.table, np.int64)
        portfolios = np.ones((len(packed.table), architecture.n_portfolios))
        if architecture.n_portfolios and packed.portfolios is not None:
            portfolios[:, : packed.portfolios.shape[1]] = packed.portfolios
        self.portfolios = processor.put(portfolios)
        self._workspace, self._sized_for = processor.empty(0), (0, 0)

        job = self._job = _native.NetworkJob()
        self.n_parameters = job.set_shape(
            architecture.widths, architecture.n_factors, architecture.n_portfolios
        )
        job.max_chunks = -(-int(self.n_stocks.max()) // CHUNK)
        job.n_rows = int(self.n_stocks.sum())
        job.data, job.data_rows = self.chunks.data_ptr(), self.chunks.shape[1]
        job.months, job.portfolios = self._table.data_ptr(), self.portfolios.data_ptr()
        if packed.characteristics is not None:
            self._characteristics = processor.put(packed.characteristics)
            job.characteristics = self._characteristics.data_ptr()
        self.row_length = job.max_chunks * CHUNK

    def run(self, parameters: Tensor, penalties: Tensor, month: Tensor, **tensors: Tensor) -> None:
        """One pass. ``tensors`` are the Job's ``loss`` and any of its optional arrays.

        If ``loss`` is (months, models), the pass covers that many of the entries in ``month``.
        """
        job, processor = self._job, self.processor
        n_models = penalties.shape[0]
        n_months = tensors["loss"].numel() // n_models
        job.n_seeds = parameters.shape[0] if "first_products" in tensors else n_models
        if parameters.shape != (job.n_seeds, self.n_parameters):
            raise ValueError("The model's settings no longer match its weights; fit it again.")
        if self._sized_for != (n_models, n_months):
            self._sized_for = job.n_models, job.n_months = n_models, n_months
            if processor.gpu:
                size = processor.gpu.call("network_workspace", job.address)
            else:
                size = min(processor.threads, n_models * n_months) * job.thread_workspace()
            if size > len(self._workspace):
                self._workspace = processor.empty(size)
            job.workspace = self._workspace.data_ptr()
        job.parameters, job.penalties = parameters.data_ptr(), penalties.data_ptr()
        job.month = month.data_ptr()
        for name, tensor in tensors.items():
            setattr(job, name, tensor.data_ptr())
        try:
            processor.run("run_network", job, n_models * n_months)
        finally:
            for name in tensors:
                setattr(job, name, 0)

    def held_out_errors(self, parameters: Tensor, penalties: Tensor) -> NDArray[np.float64]:
        """Each model's held-out sum of squares over all months."""
        errors = self.processor.empty(len(self.positions), len(parameters))
        self.run(parameters, penalties, self.positions, loss=errors)
        return errors.numpy(force=True).sum(axis=0, dtype=np.float64)

    def summaries(self, parameters: Tensor, penalties: Tensor) -> Singles:
        """(months, models, 3, K): the factors, and the sums of μ² and σ² over known returns."""
        shape = (len(self.positions), len(parameters), 3, self.architecture.n_factors)
        summaries, loss = self.processor.empty(*shape), self.processor.empty(*shape[:2])
        self.run(parameters, penalties, self.positions, loss=loss, summary=summaries)
        return summaries.numpy(force=True)

    def explain(
        self, parameters: Tensor, penalties: Tensor, month: int, premia: Tensor, n_seeds: int
    ) -> tuple[Singles, Singles]:
        """Every model's factors; and (ensembles, 3, stocks): fitted, held-out, forecast values.

        Each run of ``n_seeds`` models is an ensemble, over which the values are averaged.
        """
        summary = self.processor.empty(len(parameters), 3, self.architecture.n_factors)
        rows = self._rows(parameters, penalties, month, n_seeds, premia=premia, summary=summary)
        return summary.numpy(force=True)[:, 0], self._mean_of_seeds(rows, month)

    def without_each(self, parameters: Tensor, month: int, factors: Floats) -> Iterator[Singles]:
        """The ensemble's fitted values with each characteristic at zero in turn, then with none.

        They come in batches, (variants, stocks). The first layer's products are formed only once.
        """
        put, n_seeds = self.processor.put, len(parameters)
        width, units = next(iter(self.architecture.shapes.values()))
        weights = parameters[:, : width * units].reshape(n_seeds, width, units).mT.flatten(0, 1)
        first = self._first_chunks[month]
        inputs = self.chunks[first : first - (-self.n_stocks[month] // CHUNK), :width, :CHUNK]
        products = torch.bmm(weights.expand(len(inputs), -1, -1), inputs)
        size = -(-_VARIANT_ROWS // (n_seeds * self.row_length))
        for start in range(0, width + 1, size):
            count, self._job.first_omitted = min(size, width + 1 - start), start
            given = {"premia": put(np.tile(factors, (count, 1))), "first_products": products}
            penalties = put(np.zeros((count * n_seeds, 2), np.float32))
            rows = self._rows(parameters, penalties, month, n_seeds, **given)
            yield self._mean_of_seeds(rows[:, :, 2], month)

    def _rows(
        self, parameters: Tensor, penalties: Tensor, month: int, n_seeds: int, **tensors: Tensor
    ) -> Tensor:
        n_models = penalties.shape[0]
        rows = self.processor.empty(n_models // n_seeds, n_seeds, 3, self.row_length)
        loss = self.processor.empty(n_models)
        self.run(parameters, penalties, self.positions[month], loss=loss, rows=rows, **tensors)
        return rows

    def _mean_of_seeds(self, rows: Tensor, month: int) -> Singles:
        """NumPy adds a seed at a time. Torch's sum may round equal stocks apart, breaking a tie."""
        stocks = self.n_stocks[month]
        if self.processor.gpu:
            total = reduce(torch.add, rows[..., :stocks].unbind(1)).numpy(force=True)
        else:
            total = rows.numpy()[..., :stocks].sum(axis=1)
        return total / rows.shape[1]

    def activations(self, parameters: Tensor) -> list[Singles]:
        """One model's hidden layers and then its loadings, each (rows, width), in all months."""
        widths, n_rows = [*self.architecture.hidden, self.architecture.n_factors], self._job.n_rows
        units, loss = (
            self.processor.empty(sum(widths) * n_rows),
            self.processor.empty(len(self.n_known)),
        )
        penalties = self.processor.put(np.zeros((1, 2)))
        self.run(parameters, penalties, self.positions, loss=loss, activations=units)
        values, edges = units.numpy(force=True), pairwise(accumulate(widths, initial=0))
        return [values[a * n_rows : b * n_rows].reshape(n_rows, -1) for a, b in edges]


class MonthLoss(torch.autograd.Function):
    """Each model's mean loss on one month. The fused pass finds the gradient along with it."""

    @staticmethod
    def forward(
        ctx: Any, parameters: Tensor, stack: Stack, penalties: Tensor, month: Tensor
    ) -> Tensor:
        loss, gradient = stack.processor.empty(len(penalties)), torch.empty_like(parameters)
        stack.run(parameters, penalties, month, loss=loss, gradient=gradient)
        ctx.save_for_backward(gradient)
        return loss

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor, None, None, None]:
        return ctx.saved_tensors[0] * upstream[0].unsqueeze(1), None, None, None
