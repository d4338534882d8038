"""Which β a curve is solved at, in what order, and from which start.

Small β are cheap, since they need few clusters, so a curve is solved in rising stages. Within one
the β fall, so that each solution can start the next. Without given β, the grid grows up to
saturation and is then refined. Last, points that a neighbour shows to be poor are solved again.
"""

from typing import Any, NamedTuple

import numpy as np

from infobottle._native import Optimality, SolverMethod
from infobottle.common.arrays import Array, Floats
from infobottle.common.progress import Report
from infobottle.solver.backend import SOLVER_STATS, Joint, OnStop, Run, SolverOptions, Start, Stats
from infobottle.solver.onset import onset_beta
from infobottle.solver.refinement import coarse_steps
from infobottle.solver.solution import Solution, single_solution

#: The automatic grid begins at the onset and these multiples of it, and then grows by this factor.
FIRST_BETAS, GROWTH = np.array([8, 4, 2, 1.5, 1.2, 1.05]), 3
#: It ends where less than this share of the relevance is left to gain.
SATURATION = 1e-3
#: A table of so many entries has a stage for each such factor in β, while its clusters are at most
#: this share of its rows. Each stage pays for a fresh start, so the rest of the curve is one.
STAGED_TABLE, FEW_CLUSTERS = 2**15, 1 / 32
#: Toward a limit on the complexity, β grows by this factor. An automatic grid then ends above this
#: share of the limit.
CLIMB, CLOSE_END = 1.3, 0.99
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
    """The points solved so far, in order of falling β. They outlast an exception."""

    def __init__(
        self, table: Joint, options: SolverOptions, progress: Report | None, max_complexity: float
    ) -> None:
        self.table, self.options, self.progress = table, options, progress
        self.max_complexity = max_complexity
        #: Whether ``max_complexity`` can bind: Z clusters have a complexity of at most ln Z.
        self.bounded = max_complexity < np.log(options.max_clusters)
        self.betas: Floats = np.empty(0)
        self.stats: Stats = np.empty(0, SOLVER_STATS)
        self.states: list[Array] = []
        #: For `progress`: the β solved, and those left for later stages.
        self.done = self.waiting = 0

    def solve(self, betas: Floats, runs: list[Run], on_stop: OnStop = None) -> tuple[Stats, list]:
        """The stats and states at ``betas``, without keeping them."""

        def report(done: int) -> None:
            self.report(self.done + done, len(betas) - done)

        progress = report if self.progress else None
        stats, states = self.table.follow(betas, runs, self.options, progress, on_stop)
        self.done += len(betas)
        return stats, states

    def report(self, done: int, in_progress: int = 0) -> None:
        if self.progress:
            self.progress(done, done + in_progress + self.waiting)

    def add(self, betas: Floats, runs: list[Run]) -> None:
        """Solve at ``betas`` and keep the points or, if that raises, those that were finished."""

        def insert(stats: Stats, states: list) -> None:
            new = np.flatnonzero(stats["n_clusters"])
            all_betas = np.concatenate([self.betas, betas[new]])
            all_stats = np.concatenate([self.stats, stats[new]])
            all_states = self.states + [states[i] for i in new]
            order = np.argsort(-all_betas)
            all_states = [all_states[i] for i in order]
            # One statement, so that Ctrl-C cannot leave them out of step.
            self.betas, self.stats, self.states = all_betas[order], all_stats[order], all_states

        insert(*self.solve(betas, runs, on_stop=insert))
        self.report(self.done)

    def keep(self, points: Array) -> None:
        states = [self.states[i] for i in points]
        self.betas, self.stats, self.states = self.betas[points], self.stats[points], states

    def within(self) -> Array:
        """Whether each point keeps to ``max_complexity``."""
        return self.stats["complexity"] <= self.max_complexity + ROUNDING

    def finished(self) -> Array:
        """Whether each point keeps to ``max_complexity``, and is not waiting to be solved again."""
        finished = self.within()
        if len(finished) > 1 and self.options.method == SolverMethod.accelerated:
            finished[self.suspect_points()[0]] = False
        return finished

    def solve_given(self, betas: Floats, start: Start) -> None:
        """Solve at distinct, rising β, as far as ``max_complexity``."""
        if self.options.method == SolverMethod.textbook:
            self.solve_textbook(betas, start)
        elif self.bounded:
            self.climb(betas, start)
        else:
            self.solve_in_stages(betas, start)
        if self.waiting:  # those β were beyond the limit, so the count is complete
            self.waiting = 0
            self.report(self.done)

    def solve_textbook(self, betas: Floats, start: Start) -> None:
        """Solve each β from the same start; one by one, if there is a complexity to stop at."""
        self.waiting = len(betas)
        for batch in np.array_split(betas, len(betas) if self.bounded else 1):
            self.waiting -= len(batch)
            self.add(batch, [Run(1, start)] * len(batch))
            if not self.within()[0]:
                return

    def solve_in_stages(self, betas: Floats, start: Start) -> None:
        """Solve at all of the rising β. ``start`` is for the largest."""
        n_x, n_y = self.table.shape
        side_by_side = self.table.count_runs(len(betas)) > 1
        staged = n_x * n_y >= STAGED_TABLE and not side_by_side and start.encoder is None
        while staged and betas[-1] > (top := GROWTH * max(betas[0], 1)):
            stage, betas = betas[betas <= top], betas[betas > top]
            self.waiting = len(betas)
            self.descend(stage, start)
            staged = self.stats["n_clusters"][0] <= FEW_CLUSTERS * n_x
        self.waiting = 0
        self.descend(betas, start)

    def descend(self, betas: Floats, start: Start) -> None:
        """Solve at rising β in runs, the lowest run first and each from its top down."""
        falling = np.array_split(betas[::-1], self.table.count_runs(len(betas)))
        runs = [Run(len(run), Start() if i else start) for i, run in enumerate(falling)]
        self.add(np.concatenate(falling[::-1]), runs[::-1])
        self.repair()

    def upward(self) -> Start:
        """The highest point within ``max_complexity``, as the start for a larger β."""
        within = np.flatnonzero(self.within())
        return Start(state=self.states[within[0]]) if len(within) else Start()

    def climb(self, betas: Floats, start: Start) -> None:
        """Solve at those of the rising β that keep to ``max_complexity``, and at few beyond it.

        Each step solves one β first, and those below it only if it keeps to the limit. After the
        first that does not, the steps bisect what is left.
        """
        reached = onset_beta(self.table, self.options.threads)
        bound = self.table.information()
        while len(betas):
            if not self.within().all():
                top = betas[len(betas) // 2]
            elif self.is_saturated(bound):
                top = betas[-1]
            else:
                # Between given β that are far apart, a cheaper one may already be beyond.
                near = betas[betas <= CLIMB * reached]
                top = near[-1] if len(near) else CLIMB * reached
            below, above = betas[betas < top], betas[betas > top]
            self.waiting = len(below) + len(above)
            self.add(np.array([top]), [Run(1, self.upward() if start.encoder is None else start)])
            place = int(np.flatnonzero(self.betas == top)[0])
            if not self.within()[place]:
                betas = below
                continue
            reached, betas, self.waiting = max(reached, top), above, len(above)
            if len(below):
                self.add(below[::-1].copy(), [Run(len(below), Start(state=self.states[place]))])
        self.drop_beyond()
        self.repair()

    def drop_beyond(self) -> None:
        """Forget the points past ``max_complexity``, but for the one next to the curve's end."""
        first = min(np.flatnonzero(self.within()), default=len(self.betas))
        self.keep(np.arange(max(first - 1, 0), len(self.betas)))

    def is_saturated(self, bound: float) -> bool:
        """Whether a larger β than the top point's would add next to no relevance."""
        if len(self.betas) < 2:
            return False
        top = self.stats["relevance"][0]
        # A limit on the clusters can hold the relevance below I(X;Y) for good.
        limited = self.stats["n_clusters"][0] == self.options.max_clusters < self.table.shape[0]
        earlier = self.stats["relevance"][2 * self.betas <= self.betas[0]]
        stalled = limited and len(earlier) > 0 and top - earlier[0] <= SATURATION * top
        return bool(stalled or bound - top <= SATURATION * bound)

    def solve_automatic(self, largest: float) -> None:
        """Solve from the onset to saturation or ``max_complexity``, more finely where it bends."""
        onset = onset_beta(self.table, self.options.threads)
        # The iteration is slowest at the onset, where the answer is the same as at β = 1.
        self.add(np.ones(1), [Run(1)])
        if not onset < largest:
            return
        self.betas[-1] = onset
        if self.max_complexity == 0:
            return
        bound = self.table.information()
        if not self.bounded:
            self.solve_in_stages(np.unique(np.minimum(onset * FIRST_BETAS, largest)), Start())
        while self.betas[0] < largest and self.within()[0] and not self.is_saturated(bound):
            beta = min((CLIMB if self.bounded else GROWTH) * self.betas[0], largest)
            self.add(np.array([beta]), [Run(1, self.upward() if self.bounded else Start())])
        relevance = self.stats["relevance"]
        first = np.flatnonzero(relevance >= (1 - SATURATION) * relevance.max())[-1]
        self.keep(np.arange(min(first, len(relevance) - 2), len(relevance)))
        self.refine(onset)
        self.repair()

    def refine(self, onset: float) -> None:
        """Add points until no step is coarse, and the last is close to ``max_complexity``."""
        while True:
            self.drop_beyond()
            top, second = self.stats["complexity"][:2]
            ends_short = top > self.max_complexity and second < CLOSE_END * self.max_complexity
            cost, gain = stats_cost(self.betas, self.stats), self.stats["relevance"]
            coarse, chords = coarse_steps(self.betas, cost, gain, onset, split_first=ends_short)
            if not len(coarse):
                return
            runs = [Run(1, Start(state=self.states[i])) for i in coarse]
            self.add(chords[::-1].copy(), runs[::-1])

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
            taken = np.flatnonzero((gains > 0) | unchecked)
            for i in taken:
                self.stats[points[i]], self.states[points[i]] = stats[i], states[i]
            self.report(self.done)
            if not len(taken):
                return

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
