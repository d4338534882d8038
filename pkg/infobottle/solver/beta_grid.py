"""Tracing a curve: which β to solve, in what order, and from which start."""

import sys
from collections.abc import Callable

import numpy as np

from infobottle.common.arrays import Array
from infobottle.solver.cpu import (
    COMPLEXITY,
    IMPROVED,
    N_ITER,
    OBJECTIVE,
    RELEVANCE,
    SKIPPED,
    TEST,
    Floats,
    Joint,
    Method,
    Options,
)

#: The automatic grid ends where less than this share of the relevance is left to gain.
SATURATION = 1e-3
#: It is refined until, in the unit square, no step is longer than this or can hide more of a bend.
LONGEST_STEP, LARGEST_BEND = 0.06, 5e-4
#: A longer step between β this close is a jump, which no grid can fill.
CLOSEST_BETAS = 1.004


class Trace:
    """The points solved so far, in order of falling β."""

    def __init__(
        self, table: Joint, options: Options, progress: Callable[[int, int], None] | None
    ) -> None:
        self.table, self.options, self.progress = table, options, progress
        self.betas: Floats = np.empty(0)
        self.figures: Floats = np.empty((0, TEST + 1))
        self.states: list[Array] = []
        self.done = 0

    def solve(
        self, betas: Floats, runs: list[tuple[int, Array]], is_state: bool
    ) -> tuple[Floats, list[Array]]:
        def report(done: int) -> None:
            if self.progress:
                self.progress(self.done + done, self.done + len(betas))

        figures, states = self.table.follow(
            betas, runs, is_state, self.options, report if self.progress else None
        )
        report(len(betas))
        self.done += len(betas)
        return figures, list(states)

    def add(self, betas: Floats, runs: list[tuple[int, Array]], is_state: bool = False) -> None:
        figures, states = self.solve(betas, runs, is_state)
        self.betas = np.concatenate([self.betas, betas])
        self.figures = np.concatenate([self.figures, figures])
        self.states += states
        self.keep(np.argsort(-self.betas))

    def keep(self, points: Array) -> None:
        self.betas, self.figures = self.betas[points], self.figures[points]
        self.states = [self.states[i] for i in points]

    def cover(self, betas: Floats, init: Array | None) -> None:
        """Solve at distinct, falling β."""
        if self.options.method == Method.TEXTBOOK:
            return self.add(betas, [(1, init)] * len(betas))
        runs = np.array_split(betas, self.table.segments(len(betas)))
        self.add(betas, [(len(run), None if i else init) for i, run in enumerate(runs)])
        self.reconcile()

    def explore(self, onset: float, largest: float) -> None:
        """Solve from the onset to saturation, on a grid that is finer where the curve bends."""
        if not onset < largest:
            return self.cover(np.ones(1), None)
        bound = self.table.information()
        steps = onset * np.array([8, 4, 2, 1.5, 1.2, 1.05, 1])
        self.cover(np.unique(np.minimum(steps, largest))[::-1].copy(), None)
        while self.betas[0] < largest:
            top, second = self.figures[:2, RELEVANCE]
            # A limit on the clusters can hold the relevance below I(X;Y) for good.
            limited = self.options.max_clusters < self.table.shape[0] and top > 0
            if bound - top <= SATURATION * bound or (limited and top - second <= SATURATION * top):
                break
            self.add(np.array([min(3 * self.betas[0], largest)]), [(1, None)])
        relevance = self.figures[:, RELEVANCE]
        first = np.flatnonzero(relevance >= (1 - SATURATION) * relevance.max())[-1]
        self.keep(np.arange(min(first, len(relevance) - 2), len(relevance)))
        while len(coarse := self.coarse_steps()):
            middles = np.sqrt(self.betas[coarse] * self.betas[coarse + 1])
            self.add(middles, [(1, self.states[i]) for i in coarse], is_state=True)
        self.reconcile()

    def coarse_steps(self) -> Array:
        plane = self.figures[:, [COMPLEXITY, RELEVANCE]]
        scale = np.maximum(plane.max(axis=0), 1e-300)
        across, up = np.abs(np.diff(plane, axis=0) / scale).T
        # The curve's slope is 1/β, and it lies between each chord and the tangents at its ends.
        turn = np.diff(np.arctan2(scale[0], scale[1] * self.betas))
        length = np.hypot(across, up)
        coarse = (length > LONGEST_STEP) | (length * turn / 8 > LARGEST_BEND)
        return np.flatnonzero(coarse & (self.betas[:-1] > CLOSEST_BETAS * self.betas[1:]))

    def reconcile(self) -> None:
        """Solve again wherever a neighbour casts doubt on a point, until none does."""
        for _ in range(3 * len(self.betas) - 3):
            points, donors = self.doubts()
            if not len(points):
                return
            runs = [(1, self.states[donor]) for donor in donors]
            figures, states = self.solve(self.betas[points], runs, is_state=True)
            figures[:, N_ITER] += self.figures[points, N_ITER]
            gains = self.figures[points, OBJECTIVE] - figures[:, OBJECTIVE]
            figures[gains > self.margins()[points], TEST] = IMPROVED
            untested = self.figures[points, TEST] == SKIPPED
            if not len(taken := np.flatnonzero((gains > 0) | untested)):
                return
            for i in taken:
                self.figures[points[i]], self.states[points[i]] = figures[i], states[i]

    def margins(self) -> Floats:
        """The least difference in the objective that counts, at each point."""
        rounding = 1e-13 * (1 + self.betas * self.figures[:, RELEVANCE])
        return min(100 * self.options.tol, 1e-6 + self.options.tol) + rounding

    def doubts(self) -> tuple[Array, Array]:
        """The points to solve again, and for each the point to start from."""
        objective, relevance, test = self.figures[:, [OBJECTIVE, RELEVANCE, TEST]].T
        # The objective is concave in β, so no neighbour's encoder may do better.
        step = np.diff(self.betas)
        offers = np.full((2, len(objective)), np.inf)
        offers[0, 1:] = objective[:-1] - step * relevance[:-1]
        offers[1, :-1] = objective[1:] + step * relevance[1:]
        beaten = offers.min(axis=0) < objective - self.margins()
        # A point that skipped its test relies on the next being like it and needing no repair.
        unlike = (test[1:] == IMPROVED) | (relevance[1:] < 0.98 * relevance[:-1])
        points = np.flatnonzero(beaten | np.append((test[:-1] == SKIPPED) & unlike, False))
        return points, points + beaten[points] * (2 * offers[:, points].argmin(axis=0) - 1)


def print_progress(done: int, total: int) -> None:
    print(f"\rIB curve: {done} of {total} points", end="", file=sys.stderr, flush=True)
