"""Runs a problem on the CPU."""

from infobottle import _native
from infobottle.information.problem import Problem, Results
from infobottle.information.samples import SparseColumns


def run_on_cpu(problem: Problem, threads: int) -> Results:
    x = problem.layers[0]
    starts, rows = (x.starts, x.rows) if isinstance(x, SparseColumns) else (None, None)
    arrays = _native.layerwise_information(
        layers=problem.layers,
        y=problem.y,
        given=problem.given,
        bounds=problem.groups.bounds,
        order=problem.groups.order,
        by_column=problem.by_column,
        starts=starts,
        rows=rows,
        shifts=problem.shifts,
        options=problem.options,
        threads=threads,
    )
    if problem.options.method != "auto":
        del arrays["chosen"]
    return Results(**arrays)
