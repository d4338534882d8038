"""Which β a curve is solved at, in what order, and from which start.

The β fall, so that each solution can start the next. Without given β, the grid grows up to
saturation and is then refined. Last, points that a neighbour shows to be poor are solved again.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from infobottle._native import Optimality, SolverMethod
from infobottle.common.arrays import Array, Floats
from infobottle.solver.backend import SOLVER_STATS, Joint, Run, SolverOptions, Start, Stats
from infobottle.solver.refinement import coarse_steps
from infobottle.solver.solution import Solution, single_solution

#: The automatic grid begins at the onset and these multiples of it, and then grows by this factor.
FIRST_BETAS, GROWTH = np.array([8, 4, 2, 1.5, 1.2, 1.05]), 3
#: It ends where less than this share of the relevance is left to gain.
SATURATION = 1e-3
#: A neighbour must do better by so many tolerances, up to a limit, plus this relative rounding.
MARGIN_TOLERANCES, LARGEST_MARGIN, ROUNDING = 100, 1e-6, 1e-13
#: An unchecked point is trusted only if the next keeps this share of its relevance.
SIMILAR_RELEVANCE = 0.98
#: Rounds of solving again, for each step of the grid. An improvement spreads one step a round.
ROUNDS_PER_STEP = 3


class Point(NamedTuple):
    """A solution in brief, which `expand` completes."""

    beta: float
    state: Any
    stats: np.void


def expand(table: Joint, point: Point, options: SolverOptions) -> Solution:
    """The whole solution, from one sweep."""
    options = options._replace(max_iter=1, max_clusters=int(point.stats["n_clusters"]))
    if options.method == SolverMethod.accelerated:
        options = options._replace(method=SolverMethod.expand)
    _, arrays = table.solve(np.array([point.beta]), Start(state=point.state), options)
    return single_solution(point.beta, arrays, point.stats, options.alpha)


def stats_cost(beta: Any, stats: Any) -> Any:
    """What the objective sets against the relevance: the complexity, plus (1 − α) H(Z|X)."""
    return stats["objective"] + beta * stats["relevance"]


class BetaGrid:
    """The points solved so far, in order of falling β."""

    def __init__(
        self, table: Joint, options: SolverOptions, progress: Callable[[int, int], None] | None
    ) -> None:
        self.table, self.options, self.progress = table, options, progress
        self.betas: Floats = np.empty(0)
        self.stats: Stats = np.empty(0, SOLVER_STATS)
        self.states: list[Array] = []
        self.done = 0

    def solve(self, betas: Floats, runs: list[Run]) -> tuple[Stats, list]:
        """The stats and states at ``betas``, without keeping them."""

        def report(done: int) -> None:
            if self.progress:
                self.progress(self.done + done, self.done + len(betas))

        stats, states = self.table.follow(
            betas, runs, self.options, progress=report if self.progress else None
        )
        report(len(betas))
        self.done += len(betas)
        return stats, states

    def add(self, betas: Floats, runs: list[Run]) -> None:
        stats, states = self.solve(betas, runs)
        self.betas = np.concatenate([self.betas, betas])
        self.stats = np.concatenate([self.stats, stats])
        self.states += states
        self.keep(np.argsort(-self.betas))

    def keep(self, points: Array) -> None:
        self.betas, self.stats = self.betas[points], self.stats[points]
        self.states = [self.states[i] for i in points]

    def solve_given(self, betas: Floats, start: Start) -> None:
        """Solve at distinct, falling β."""
        if self.options.method == SolverMethod.textbook:
            return self.add(betas, [Run(1, start)] * len(betas))
        runs = np.array_split(betas, self.table.count_runs(len(betas)))
        self.add(betas, [Run(len(run), Start() if i else start) for i, run in enumerate(runs)])
        self.repair()

    def solve_automatic(self, onset: float, largest: float) -> None:
        """Solve from the onset to saturation, on a grid that is finer where the curve bends."""
        if not onset < largest:
            return self.solve_given(np.ones(1), Start())
        bound = self.table.information()
        steps = onset * FIRST_BETAS
        self.solve_given(np.unique(np.minimum(steps, largest))[::-1].copy(), Start())
        # The iteration is slowest at the onset, where the answer is the same as at β = 1.
        self.add(np.ones(1), [Run(1)])
        self.betas[-1] = onset
        while self.betas[0] < largest:
            top, second = self.stats["relevance"][:2]
            # A limit on the clusters can hold the relevance below I(X;Y) for good.
            limited = self.options.max_clusters < self.table.shape[0] and top > 0
            if bound - top <= SATURATION * bound or (limited and top - second <= SATURATION * top):
                break
            self.add(np.array([min(GROWTH * self.betas[0], largest)]), [Run(1)])
        relevance = self.stats["relevance"]
        first = np.flatnonzero(relevance >= (1 - SATURATION) * relevance.max())[-1]
        self.keep(np.arange(min(first, len(relevance) - 2), len(relevance)))
        while True:
            cost = stats_cost(self.betas, self.stats)
            coarse, chords = coarse_steps(self.betas, cost, self.stats["relevance"], onset)
            if not len(coarse):
                return self.repair()
            self.add(chords, [Run(1, Start(state=self.states[i])) for i in coarse])

    def repair(self) -> None:
        """Solve again each point that a neighbour shows may be poor, until there is none."""
        for _ in range(ROUNDS_PER_STEP * (len(self.betas) - 1)):
            points, sources = self.suspect_points()
            if not len(points):
                return
            runs = [Run(1, Start(state=self.states[source])) for source in sources]
            stats, states = self.solve(self.betas[points], runs)
            stats["n_iter"] += self.stats["n_iter"][points]
            gains = self.stats["objective"][points] - stats["objective"]
            stats["optimality"][gains > self.margins()[points]] = Optimality.improved.value
            unchecked = self.stats["optimality"][points] == Optimality.unchecked.value
            if not len(taken := np.flatnonzero((gains > 0) | unchecked)):
                return
            for i in taken:
                self.stats[points[i]], self.states[points[i]] = stats[i], states[i]

    def margins(self) -> Floats:
        """The least difference in the objective that counts, at each point."""
        tol = self.options.tol
        rounding = ROUNDING * (1 + self.betas * self.stats["relevance"])
        return min(MARGIN_TOLERANCES * tol, LARGEST_MARGIN + tol) + rounding

    def suspect_points(self) -> tuple[Array, Array]:
        """The points to solve again, and for each the point to start from."""
        objective, relevance = self.stats["objective"], self.stats["relevance"]
        improved = self.stats["optimality"] == Optimality.improved.value
        unchecked = self.stats["optimality"] == Optimality.unchecked.value
        # The objective is concave in β, so no neighbour's encoder may do better.
        step = np.diff(self.betas)
        from_above = np.append(np.inf, objective[:-1] - step * relevance[:-1])
        from_below = np.append(objective[1:] + step * relevance[1:], np.inf)
        beaten = np.minimum(from_above, from_below) < objective - self.margins()
        # An unchecked point relies on the next being like it and needing no repair.
        unlike = improved[1:] | (relevance[1:] < SIMILAR_RELEVANCE * relevance[:-1])
        points = np.flatnonzero(beaten | np.append(unchecked[:-1] & unlike, False))
        better_neighbour = points + np.where(from_above <= from_below, -1, 1)[points]
        return points, np.where(beaten[points], better_neighbour, points)
