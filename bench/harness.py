"""Side-by-side timing: one row of the benchmark table for each comparison."""

import time
from dataclasses import dataclass
from functools import cache

import numpy as np

#: Seconds that the two sides of one comparison may take together, if one round is not longer.
BUDGET = 1.0


@dataclass
class Row:
    """Times in seconds, and the gap between the two results."""

    topic: str
    work: str
    ours: float
    baseline: float
    against: str
    error: float | None
    target: float | None
    floor: float | None

    @property
    def ratio(self):
        return self.baseline / self.ours


def timed(function, repeats=1):
    """Seconds a call, and the last result."""
    start = time.perf_counter()
    for _ in range(repeats):
        result = function()
    return (time.perf_counter() - start) / repeats, result


def best_time(function, budget=BUDGET / 2):
    """The fastest of the rounds that fit the budget, and the result. Long calls run once."""
    # BLAS workers spin for a while after a product, which would slow whichever side runs next.
    time.sleep(0.15)
    best, result = timed(function)
    if best < 3:
        repeats = max(1, int(2e-3 / best))
        deadline = time.perf_counter() + budget
        rounds = 0
        while rounds < 2 or time.perf_counter() < deadline:
            best = min(best, timed(function, repeats)[0])
            rounds += 1
    return best, result


@cache
def product_rate(dtype):
    """Floating-point operations a second in a large BLAS product."""
    a = np.random.default_rng(0).random((2048, 2048)).astype(dtype)
    out = np.empty_like(a)
    return 2 * 2048**3 / best_time(lambda: np.matmul(a, a, out=out), 1.5)[0]


@cache
def bandwidth():
    """Bytes a second that BLAS reads from an array far larger than the caches."""
    a = np.random.default_rng(0).random((8192, 8192))
    return a.nbytes / best_time(lambda: a @ a[0])[0]


def floor_seconds(flops, n_bytes, dtype):
    """The time below which this machine cannot do the work, or None if none was stated."""
    times = []
    if flops:
        times.append(flops / product_rate(np.dtype(dtype)))
    if n_bytes:
        times.append(n_bytes / bandwidth())
    return max(times, default=None)


def duration(seconds):
    for unit, scale in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= scale:
            return f"{seconds / scale:,.3g} {unit}" if seconds < 999 else f"{seconds:,.0f} s"
    return f"{seconds * 1e9:.0f} ns"


def percent(share):
    return f"{share:.0%}" if share >= 0.01 else f"{share:.1%}" if share >= 0.001 else "<0.1%"


def table(rows):
    """The rows as Markdown."""
    lines = ["| Work | Ours | Baseline | Against | Ratio | Target | Error | Of floor |"]
    lines.append("| --- | ---: | ---: | --- | ---: | ---: | ---: | ---: |")
    for row in rows:
        missed = " (missed)" if row.target and row.ratio < row.target else ""
        ratio = f"{row.ratio:.3g}×" if row.ratio < 999 else f"{row.ratio:,.0f}×"
        cells = [
            row.work,
            duration(row.ours),
            duration(row.baseline),
            row.against,
            f"**{ratio}**" if row.ratio < 1 else ratio,
            f"{row.target:g}×{missed}" if row.target else "",
            "" if row.error is None else f"{row.error:.1e}",
            "" if row.floor is None else percent(row.floor / row.ours),
        ]
        lines.append("| " + " | ".join(cells) + " |")
    return "\n".join(lines)
