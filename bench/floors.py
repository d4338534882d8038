"""The floor of a case: the least time in which this machine could do its work.

A case states its operations and bytes. bench_machine.py times a large product and a large read,
and page.py divides the one by the rates of the other.
"""

from dataclasses import dataclass

import numpy as np


@dataclass
class Floor:
    """The floating-point operations that a call cannot do without, and the bytes that it moves."""

    flops: float = 0
    n_bytes: float = 0
    dtype: str = "float64"

    def __post_init__(self):
        # JSON cannot hold NumPy's integers.
        self.flops, self.n_bytes = float(self.flops), float(self.n_bytes)

    def seconds(self, rates):
        """``rates`` has the operations a second under each dtype's name, and under "bytes"."""
        return max(self.flops / rates[self.dtype], self.n_bytes / rates["bytes"])


def one_read(*arrays):
    """For work that sorts, searches or counts, and so comes nowhere near any floor."""
    return Floor(n_bytes=sum(np.asarray(array).nbytes for array in arrays))


def solver_sweeps(joint, result):
    """Two products for each sweep that was taken, with only the clusters that were kept."""
    entries = joint.nnz if hasattr(joint, "nnz") else np.prod(joint.shape[-2:])
    cluster_sweeps = np.sum(np.asarray(result.n_iter) * np.asarray(result.n_clusters))
    return Floor(flops=4 * entries * cluster_sweeps, dtype=joint.dtype.name)


def time_rate(benchmark, name, amount, call):
    """Times a call that does ``amount`` operations or moves as many bytes, for ``rates``."""
    benchmark.group = "The machine's rates"
    benchmark.extra_info.update(rate=name, amount=amount)
    benchmark(call)


def rates(benchmarks):
    """The rates that ``time_rate`` measured, from the benchmarks in pytest-benchmark's JSON."""
    return {
        each["extra_info"]["rate"]: each["extra_info"]["amount"] / each["stats"]["min"]
        for each in benchmarks
        if "rate" in each["extra_info"]
    }
