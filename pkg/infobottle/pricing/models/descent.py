"""L-BFGS, in a dozen NumPy calls a step. SciPy's takes longer to import than most values take."""

from collections.abc import Callable

import numpy as np

from infobottle.common.arrays import Floats

Objective = Callable[[Floats], tuple[float, Floats]]

_MEMORY, _MAX_TRIALS = 30, 30


class _Curvature:
    """The inverse Hessian from recent steps S and changes of gradient Y, by rows.

    It is in the compact form of Byrd, Nocedal and Schnabel (1994), where R is the part of S Y'
    that pairs each change with its own and earlier steps.
    """

    def __init__(self, size: int) -> None:
        self._steps, self._changes = np.zeros((2, _MEMORY, size))
        self._inverse, self._diagonal = np.zeros((_MEMORY, _MEMORY)), np.zeros(_MEMORY)  # of R
        self._count, self._scale = 0, 0.5

    def learn(self, step: Floats, change: Floats) -> None:
        slot, product = self._count % _MEMORY, float(step @ change)
        self._steps[slot], self._changes[slot], self._diagonal[slot] = step, change, product
        self._inverse[slot] = self._inverse[:, slot] = 0
        self._inverse[:, slot] = self._inverse @ (self._steps @ change) / -product
        self._inverse[slot, slot] = 1 / product
        self._count, self._scale = self._count + 1, product / float(change @ change)

    def direction(self, gradient: Floats) -> Floats:
        first = self._inverse @ (self._steps @ gradient)
        rest = self._scale * (first @ self._changes - gradient)
        return rest - (self._diagonal * first + self._changes @ rest) @ self._inverse @ self._steps


def minimise(
    objective: Objective, point: Floats, tolerance: float, max_steps: int
) -> tuple[Floats, bool]:
    """The point at which a step gains less than ``tolerance``, and whether it got so far.

    ``objective`` gives the loss and its gradient. Its second derivatives should be about 2.
    """
    curvature, (loss, gradient) = _Curvature(len(point)), objective(point)
    for _ in range(max_steps):
        direction = curvature.direction(gradient)
        slope, length, short, long = direction @ gradient, 1.0, 0.0, np.inf
        # Wolfe's conditions: the loss falls enough, and the slope flattens.
        for _ in range(_MAX_TRIALS):
            step = length * direction
            new_loss, new_gradient = objective(point + step)
            if not new_loss <= loss + 1e-4 * length * slope:
                long = length
            elif direction @ new_gradient < 0.9 * slope:
                short = length
            else:
                break
            length = min(4 * length, short + 0.3 * (long - short))
        else:  # only rounding is left
            return point + short * direction, True
        point = point + step
        if loss - new_loss <= tolerance:
            return point, True
        curvature.learn(step, new_gradient - gradient)
        loss, gradient = new_loss, new_gradient
    return point, False
