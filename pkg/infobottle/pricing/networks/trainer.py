"""Steps of Adam for many networks at once, a month a step, with a moving average of their weights.

It takes packed months and starting parameters. ``training`` decides which months, and how many.
"""

import threading
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from infobottle import _native
from infobottle.pricing.models.packing import Singles
from infobottle.pricing.networks.fused_pass import FusedPass, MonthLoss

#: What Adam keeps for each parameter, by the names in csrc/pricing/adam.hpp.
_STATE = ("parameters", "mean", "square", "average")
#: Torch allows one capture of a CUDA graph at a time in a process.
_capturing = threading.Lock()


class Trainer:
    """The models that are still training. On a GPU their step is replayed as a CUDA graph."""

    def __init__(
        self,
        months: FusedPass,
        parameters: Singles,
        penalties: Singles,
        rate: float,
        averaging: float,
    ) -> None:
        self.months, self.device = months, months.device
        self.rate, self.averaging = rate, averaging
        self.n_steps = 0
        self._cursor = self.device.put(np.zeros(2), np.int64)
        self._month, self._step = self._cursor
        self._graph: Any = None
        state = np.zeros((len(_STATE), *parameters.shape), np.float32)
        state[_STATE.index("parameters")] = parameters
        self._set_state(self.device.put(state), self.device.put(penalties))

    def _set_state(self, state: Tensor, penalties: Tensor) -> None:
        self._state, self.penalties = state, penalties
        updated = dict(zip(_STATE, state, strict=True))
        self.parameters = updated["parameters"].detach().requires_grad_()
        self.average = updated["average"]
        self._ones = self.device.put(np.ones(len(penalties)))  # the losses are summed
        self._gradient = torch.empty_like(self.average)
        self._adam = _native.AdamJob(
            self.rate, self.averaging, self._step, self._gradient, **updated
        )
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
