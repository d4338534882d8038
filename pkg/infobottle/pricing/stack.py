"""A stack of networks of one shape, run by the fused kernels on the CPU or a GPU."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cache
from typing import Any

import numpy as np
import threadpoolctl
import torch
from numpy.typing import NDArray
from torch import Tensor

from infobottle import _gpu, _native
from infobottle.pricing.architecture import Architecture
from infobottle.pricing.months import CHUNK, Packed, Singles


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
        return cls(_gpu.find_device(device=torch.empty(0, device=device)), threads)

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
        self.positions = processor.put(np.arange(len(packed.table)), np.int64).unbind()
        self.chunks = processor.put(packed.chunks)
        self._table = processor.put(packed.table, np.int64)
        portfolios = np.ones((len(packed.table), architecture.n_portfolios))
        if architecture.n_portfolios and packed.portfolios is not None:
            portfolios[:, : packed.portfolios.shape[1]] = packed.portfolios
        self.portfolios = processor.put(portfolios)
        self._workspace = processor.empty(0)

        job = self._job = _native.NetworkJob()
        self.n_parameters = job.set_shape(
            architecture.widths, architecture.n_factors, architecture.n_portfolios
        )
        job.max_chunks = -(-int(self.n_stocks.max()) // CHUNK)
        job.n_rows = int(self.n_stocks.sum())
        job.data, job.data_rows = self.chunks.data_ptr(), self.chunks.shape[1]
        job.months, job.portfolios = self._table.data_ptr(), self.portfolios.data_ptr()
        self.row_length = job.max_chunks * CHUNK

    def run(self, parameters: Tensor, penalties: Tensor, month: Tensor, **tensors: Tensor) -> None:
        """One pass. ``tensors`` are the Job's ``loss`` and any of its optional arrays."""
        job, processor = self._job, self.processor
        n_models = len(penalties)
        if parameters.shape != (n_models, self.n_parameters):
            raise ValueError("The model's settings no longer match its weights; fit it again.")
        if job.n_models != n_models:
            job.n_models = n_models
            if processor.gpu:
                size = processor.gpu.call("network_workspace", job.address)
            else:
                size = min(processor.threads, n_models) * job.thread_workspace()
            if size > len(self._workspace):
                self._workspace = processor.empty(size)
            job.workspace = self._workspace.data_ptr()
        job.parameters, job.penalties = parameters.data_ptr(), penalties.data_ptr()
        job.month = month.data_ptr()
        for name, tensor in tensors.items():
            setattr(job, name, tensor.data_ptr())
        try:
            processor.run("run_network", job, n_models)
        finally:
            for name in tensors:
                setattr(job, name, 0)

    def held_out_errors(self, parameters: Tensor, penalties: Tensor) -> NDArray[np.float64]:
        """Each model's held-out sum of squares over all months."""
        errors = self.processor.empty(len(self.positions), len(parameters))
        for month, loss in zip(self.positions, errors, strict=True):
            self.run(parameters, penalties, month, loss=loss)
        return errors.numpy(force=True).sum(axis=0, dtype=np.float64)

    def summaries(self, parameters: Tensor, penalties: Tensor) -> Singles:
        """(months, models, 3, K): the factors, and the sums of μ² and σ² over known returns."""
        shape = (len(self.positions), len(parameters), 3, self.architecture.n_factors)
        summaries, loss = self.processor.empty(*shape), self.processor.empty(len(parameters))
        for month, summary in zip(self.positions, summaries, strict=True):
            self.run(parameters, penalties, month, loss=loss, summary=summary)
        return summaries.numpy(force=True)

    def explain(
        self, parameters: Tensor, penalties: Tensor, month: int, premia: Tensor, n_seeds: int
    ) -> tuple[Singles, Singles]:
        """Every model's factors; and (ensembles, 3, stocks): fitted, held-out, forecast values.

        Each run of ``n_seeds`` models is an ensemble, over which the values are averaged.
        """
        n_models, empty = len(parameters), self.processor.empty
        rows = empty(n_models // n_seeds, n_seeds, 3, self.row_length)
        summary = empty(n_models, 3, self.architecture.n_factors)
        outputs = {"loss": empty(n_models), "summary": summary, "rows": rows}
        self.run(parameters, penalties, self.positions[month], premia=premia, **outputs)
        # A seed at a time: a reduction may round equal stocks differently, and so break their tie.
        total, *others = rows[..., : self.n_stocks[month]].unbind(1)
        for other in others:
            total += other
        return summary.numpy(force=True)[:, 0], (total / n_seeds).numpy(force=True)

    def activations(self, parameters: Tensor, penalties: Tensor) -> list[Singles]:
        """One model's hidden layers and then its loadings, each (rows, width), in all months."""
        widths, n_rows = [*self.architecture.hidden, self.architecture.n_factors], self._job.n_rows
        units, loss = self.processor.empty(sum(widths) * n_rows), self.processor.empty(1)
        for month in self.positions:
            self.run(parameters, penalties, month, loss=loss, activations=units)
        layers = np.split(units.numpy(force=True), np.cumsum(widths[:-1], dtype=int) * n_rows)
        return [layer.reshape(n_rows, -1) for layer in layers]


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
