"""The best encoder at a given complexity or relevance, in place of a given β.

Both rise with β, so two solutions that enclose the target are brought together by the chord rule
(see ``refinement``), until the chord between them is as good as the curve. A mixture of the two
then meets the target exactly. Inside a jump they never meet, and the mixture is the true optimum:
it uses one encoder with some probability, and otherwise the other.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from infobottle import _native
from infobottle.common.arrays import Floats
from infobottle.common.progress import Report
from infobottle.solver.backend import SOLVER_STATS, Progress, Run, SolverOptions, Start, Stats
from infobottle.solver.beta_grid import GROWTH, Point, expand, stats_cost
from infobottle.solver.cpu import CpuJoint
from infobottle.solver.encoding import one_hot
from infobottle.solver.evaluate import measure
from infobottle.solver.host import host_matrix, on_host, probabilities
from infobottle.solver.onset import onset_beta
from infobottle.solver.solution import Solution, single_solution

#: Information that differs by less than the first number of nats is the same. The curve has ended
#: where less than the second share of the relevance is left to gain.
ROUNDING, SATURATION = 1e-14, 1e-9
#: A relevance that is out of reach by less than this share of it counts as reached.
REACH = 1e-6
#: The most solutions between the first two. Each about quarters the error.
MAX_STEPS = 60


class Target(NamedTuple):
    """A complexity not to exceed, or a relevance to reach, in nats."""

    quantity: str  # "complexity" or "relevance"
    value: float


class TargetSearch:
    """Searches one table. ``known`` are solutions of it that the search may start from.

    ``on_step`` is called with the number of β solved, after each and now and then between.
    """

    def __init__(
        self,
        table: CpuJoint,
        options: SolverOptions,
        known: Sequence[Point] = (),
        n_clusters: int | None = None,
        on_step: Progress = None,
    ) -> None:
        self.table, self.options, self.on_step = table, options, on_step
        # Unlike a solution at one β, a mixture may need more clusters than there are rows.
        self.most_clusters = n_clusters or np.inf
        self.joint = probabilities(host_matrix(table))
        self.information = table.information()
        self.onset = min(onset_beta(table, options.threads), _native.max_beta)
        #: The solutions that this search has computed, which say how it converged.
        self.solved: list[Point] = []
        self.known = [self.solve_at(1.0)._replace(beta=self.onset)]
        self.known += [point for point in known if point.beta > self.onset]

    def solve_at(self, beta: float, start: Start = Start()) -> Point:  # noqa: B008
        def report(_: int = 0) -> None:
            if self.on_step:
                self.on_step(len(self.solved))

        stats, states = self.table.follow(np.array([beta]), [Run(1, start)], self.options, report)
        self.solved.append(Point(beta, states[0], stats[0]))
        report()
        return self.solved[-1]

    def solve(self, target: Target, start: Start = Start()) -> Solution:  # noqa: B008
        """The solution at the target or, if the curve ends before it, at the curve's end."""
        return self.between(target, *self.narrow(target, *self.enclose(target, start)))

    def tangent(self, relevance: float) -> tuple[Solution, float, float]:
        """The solution at this relevance, the β of the curve's slope there, and its objective."""
        target = Target("relevance", relevance)
        low, high = self.narrow(target, *self.enclose(target, Start()))
        solution, beta = self.between(target, low, high), chord_beta(low, high)
        shift = (beta - solution.beta) * solution.relevance
        return solution, beta, solution.objective - shift

    def between(self, target: Target, low: Point, high: Point) -> Solution:
        """The solution at the target, from two that enclose it closely."""
        if low is high:
            return self.solution(low)
        if self.options.alpha == 1:
            return self.mix(target, low, high)
        # A mixture would pay for its own randomness, so the end that keeps to the target is taken.
        within = high.stats[target.quantity] <= target.value + ROUNDING
        reached = low.stats[target.quantity] >= target.value - ROUNDING
        takes_high = within if target.quantity == "complexity" else not reached
        return self.solution(high if takes_high else low)

    def enclose(self, target: Target, start: Start) -> tuple[Point, Point]:
        """Solutions below and above the target, or the same one twice if it is the answer."""
        points = sorted(self.known, key=lambda point: point.beta)
        if target.value <= ROUNDING:
            return points[0], points[0]
        while points[-1].stats[target.quantity] < target.value:
            if self.has_ended(points):
                return points[-1], points[-1]
            points.append(self.solve_at(min(GROWTH * points[-1].beta, _native.max_beta), start))
        above = next(i for i, p in enumerate(points) if p.stats[target.quantity] >= target.value)
        return points[above - 1], points[above]

    def has_ended(self, points: list[Point]) -> bool:
        """Whether a larger β than the last point's would add no relevance."""
        last = points[-1]
        relevance = last.stats["relevance"]
        if last.beta >= _native.max_beta or relevance >= (1 - SATURATION) * self.information:
            return True
        # A limit on the clusters can hold the relevance below I(X;Y) for good.
        limited = last.stats["n_clusters"] == self.options.max_clusters < self.table.shape[0]
        earlier = [p.stats["relevance"] for p in points if GROWTH * p.beta <= last.beta]
        return bool(limited and earlier and relevance - earlier[-1] <= SATURATION * relevance)

    def narrow(self, target: Target, low: Point, high: Point) -> tuple[Point, Point]:
        """Two solutions around the target whose chord is within the tolerance of the curve."""
        for _ in range(0 if low is high else MAX_STEPS):
            beta = chord_beta(low, high)
            share = share_of_high(target, low, high) if self.options.alpha == 1 else 0.5
            rise = high.stats["relevance"] - low.stats["relevance"]
            # The curve lies below the tangent at either end.
            gap = rise * min(share * (beta - low.beta), (1 - share) * (high.beta - beta))
            if gap <= self.margin(beta):
                break
            middle = self.solve_at(beta, Start(state=high.state))
            if middle.stats[target.quantity] < target.value:
                low = middle
            else:
                high = middle
        return low, high

    def margin(self, beta: float) -> float:
        """The least change in the objective that counts. It shrinks with the gain, β − β_c."""
        return self.options.tol * min(1.0, beta - self.onset) + ROUNDING * beta * self.information

    def mix(self, target: Target, low: Point, high: Point) -> Solution:
        """The mixture of two solutions that meets the target, in as few clusters as it needs."""
        from scipy.optimize import brentq  # slow to import

        beta = chord_beta(low, high)
        (lower, low_decoder), (upper, high_decoder) = map(self.arrays, (low, high))
        share = share_of_high(target, low, high)
        side_by_side = np.hstack([(1 - share) * lower, share * upper])

        # Where the curve is smooth the two have like clusters, and these can be added together.
        nearest = (np.sqrt(low_decoder) @ np.sqrt(high_decoder).T).argmax(axis=1)
        aligned = lower @ one_hot(nearest, upper.shape[1])

        def excess(part: float) -> float:
            stats, _ = measure(self.joint, aligned + part * (upper - aligned), beta)
            return stats[target.quantity] - target.value

        part = 0.0 if excess(0) >= 0 else 1.0 if excess(1) <= 0 else brentq(excess, 0, 1)
        stats, arrays = self.measure_sorted(aligned + part * (upper - aligned), beta)
        if low.stats["n_clusters"] + high.stats["n_clusters"] <= self.most_clusters:
            apart, arrays_apart = self.measure_sorted(side_by_side, beta)
            if apart["objective"] < stats["objective"] - self.margin(beta):
                stats, arrays = apart, arrays_apart
        delivered = [self.table.deliver(array.astype(self.table.dtype)) for array in arrays]
        return self.with_effort(single_solution(beta, delivered, stats))

    def measure_sorted(self, encoder: Floats, beta: float) -> tuple[np.void, list[Floats]]:
        """As `measure`, with the heaviest cluster first and no empty ones."""
        marginal = self.joint.sum(axis=1) @ encoder
        order = np.argsort(-marginal, kind="stable")[: np.count_nonzero(marginal)]
        return measure(self.joint, encoder[:, order], beta)

    def arrays(self, point: Point) -> list[Floats]:
        """The encoder and the decoder of a point, in float64."""
        solution = expand(self.table, point, self.options)
        return [on_host(part).astype(np.float64) for part in (solution.encoder, solution.decoder)]

    def solution(self, point: Point) -> Solution:
        return self.with_effort(expand(self.table, point, self.options))

    def stats(self) -> Stats:
        """Those of every solution that the search has computed."""
        return np.array([point.stats for point in self.solved], SOLVER_STATS)

    def with_effort(self, solution: Solution) -> Solution:
        """``solution`` with the sweeps and the convergence of the whole search."""
        stats = self.stats()
        converged = bool(stats["converged"].all())
        return replace(solution, n_iter=int(stats["n_iter"].sum()), converged=converged)


def chord_beta(low: Point, high: Point) -> float:
    """The β at which two solutions are equally good, held between their own."""
    rise = high.stats["relevance"] - low.stats["relevance"]
    cost = stats_cost(high.beta, high.stats) - stats_cost(low.beta, low.stats)
    return float(np.clip(cost / rise, low.beta, high.beta)) if rise > 0 else low.beta


def share_of_high(target: Target, low: Point, high: Point) -> float:
    """How far the target lies from the lower solution toward the higher, from 0 to 1."""
    below, above = low.stats[target.quantity], high.stats[target.quantity]
    return float((target.value - below) / (above - below))


def solve_at_targets(
    table: CpuJoint,
    targets: list[Target],
    start: Start,
    options: SolverOptions,
    n_clusters: int | None,
    progress: Report | None,
) -> tuple[Solution, Stats]:
    """The solution of a table or a stack at a target for each, and the stats of all the search."""
    report = progress or (lambda done, total: None)
    if len(table.shape) == 2:
        search = TargetSearch(
            table, options, n_clusters=n_clusters, on_step=lambda n: report(n, n + 1)
        )
        solution = reach_target(search, targets[0], start)
        report(len(search.solved), len(search.solved))
        return solution, search.stats()
    host_matrix(table)  # so that an error names a bad entry's place in the stack
    solutions, stats = [], []
    for i, target in enumerate(targets):
        search = TargetSearch(CpuJoint(table.values[i]), options, n_clusters=n_clusters)
        own_start = Start(start.encoder[i]) if np.ndim(start.encoder) == 3 else start
        solutions.append(reach_target(search, target, own_start))
        stats.append(search.stats())
        report(i + 1, len(targets))
    return stack_solutions(table, solutions), np.concatenate(stats)


def reach_target(search: TargetSearch, target: Target, start: Start) -> Solution:
    """The solution at the target. Raises if that is a relevance out of reach."""
    most, source = search.information, "I(X;Y) is"
    if target.quantity == "complexity" or (1 - REACH) * target.value <= most + ROUNDING:
        solution = search.solve(target, start)
        if target.quantity == "complexity":
            return solution
        if solution.relevance + ROUNDING >= (1 - REACH) * target.value:
            return solution
        most, source = solution.relevance, f"the most found with {search.most_clusters} clusters is"
    raise ValueError(f"relevance is {target.value:g}, but {source} {most:.7g}; ask for less.")


def stack_solutions(table: CpuJoint, solutions: list[Solution]) -> Solution:
    """The solutions of a stack's tables as one, padded with empty clusters to the widest."""
    width = max(solution.n_clusters for solution in solutions)
    fields: dict[str, Any] = {"encoder": [], "decoder": [], "marginal": []}
    for one in solutions:
        missing = width - one.n_clusters
        fields["encoder"].append(np.pad(one.encoder, ((0, 0), (0, missing))))
        fields["decoder"].append(np.vstack([one.decoder, *[one.marginal @ one.decoder] * missing]))
        fields["marginal"].append(np.pad(one.marginal, (0, missing)))
    for name in ("complexity", "relevance", "objective"):
        fields[name] = np.array([getattr(one, name) for one in solutions], table.dtype)
    for name in ("beta", "n_clusters", "n_iter", "converged"):
        fields[name] = [getattr(one, name) for one in solutions]
    arrays = {name: table.deliver(np.array(values)) for name, values in fields.items()}
    return Solution(**arrays, alpha=solutions[0].alpha)
