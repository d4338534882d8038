"""The training loop: Adam on a stack of models, a month a step, each model stopping on its own."""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from infobottle import _native
from infobottle.pricing.models.checks import Progress
from infobottle.pricing.models.packing import Singles
from infobottle.pricing.networks.fused_pass import MonthLoss, Stack


class Trainer:
    """The models that are still training. On a GPU their step is replayed as a CUDA graph."""

    def __init__(self, stack: Stack, parameters: Singles, penalties: Singles, rate: float) -> None:
        self.stack, self.processor = stack, stack.processor
        self.n_steps = 0
        self._cursor = self.processor.put(np.zeros(2), np.int64)  # the month, and the step's number
        self._adam = _native.AdamJob()
        self._adam.rate, self._adam.step = rate, self._cursor[1:].data_ptr()
        self._graph: Any = None
        state = np.zeros((3, *parameters.shape), np.float32)
        state[0] = parameters
        self._hold(self.processor.put(state), self.processor.put(penalties))

    def _hold(self, state: torch.Tensor, penalties: torch.Tensor) -> None:
        self._state, self.penalties = state, penalties
        self.parameters = state[0].detach().requires_grad_()
        adam = self._adam
        adam.parameters, adam.mean, adam.square = (part.data_ptr() for part in state)
        adam.size = self.parameters.numel()
        self._is_captured = False

    def keep(self, models: NDArray[np.intp]) -> None:
        """Drop all other models, so that they cost nothing more."""
        index = self.processor.put(models, np.int64)
        self._hold(self._state.index_select(1, index), self.penalties.index_select(0, index))

    def step(self) -> None:
        loss = MonthLoss.apply(self.parameters, self.stack, self.penalties, self._cursor)
        (gradient,) = torch.autograd.grad(loss.sum(), self.parameters)
        self._adam.gradient = gradient.data_ptr()
        self.processor.run("run_adam", self._adam, len(self.penalties))

    def epoch(self, months: NDArray[np.intp]) -> None:
        numbers = self.n_steps + 1 + np.arange(len(months))
        for cursor in self.processor.put(np.column_stack([months, numbers]), np.int64):
            self._cursor.copy_(cursor)
            if self._is_captured:
                self._graph.replay()
                continue
            self.step()
            if self.processor.device.type == "cuda":
                self._capture()
        self.n_steps += len(months)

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


class Schedule(NamedTuple):
    learning_rate: float
    max_epochs: int
    patience: int


def train(
    months: Stack,
    validation: Stack,
    parameters: Singles,
    penalties: Singles,
    schedule: Schedule,
    generator: np.random.Generator,
    progress: Progress = None,
) -> tuple[Singles, NDArray[np.int64]]:
    """Each model's parameters at its lowest held-out validation error, and the epoch of that."""
    trainer = Trainer(months, parameters, penalties, schedule.learning_rate)
    best, running = parameters.copy(), np.arange(len(parameters))
    lowest, epochs = np.full(len(best), np.inf), np.zeros(len(best), np.int64)
    for epoch in range(1, schedule.max_epochs + 1):
        trainer.epoch(generator.permutation(np.flatnonzero(months.n_known)))
        errors = validation.held_out_errors(trainer.parameters, trainer.penalties)
        better = errors < lowest[running]
        improved = running[better]
        lowest[improved], epochs[improved] = errors[better], epoch
        best[improved] = trainer.parameters.numpy(force=True)[better]
        if progress:
            progress(epoch, schedule.max_epochs)
        staying = np.flatnonzero(epoch - epochs[running] < schedule.patience)
        if not staying.size:
            break
        if len(staying) < len(running):
            running = running[staying]
            trainer.keep(staying)
    if not epochs.all():
        raise ValueError(
            f"Training diverged; lower learning_rate from {schedule.learning_rate:g}, and check "
            "the validation returns for wild values."
        )
    return best, epochs
