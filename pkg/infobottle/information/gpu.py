"""Runs a problem on a GPU: a named method in our kernels, and "auto" in the caller's framework."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from infobottle import _native
from infobottle.common.devices import Device
from infobottle.common.text import listed
from infobottle.information.gpu_auto.batches import run_auto
from infobottle.information.gpu_kernels import run_kernels
from infobottle.information.problem import Problem, Results
from infobottle.information.significance.nulls import shifted_rows


def run_on_gpu(problem: Problem, device: Device) -> Results:
    if not problem.options.info.on_gpu:
        names = listed([name for name, info in _native.ESTIMATOR_METHODS.items() if info.on_gpu])
        raise ValueError(
            f"method must be one of {names} on a GPU; move the data to the CPU for others."
        )
    if problem.options.method == "auto":
        return run_auto(problem, device)
    if problem.shifts is None:
        return run_kernels(problem, device)
    return _run_each_shift(problem, problem.shifts, device)


def _run_each_shift(problem: Problem, shifts: NDArray[np.int64], device: Device) -> Results:
    """The kernels only shuffle, so each shift is a run of its own."""
    once = replace(problem, options=replace(problem.options, n_permutations=0), shifts=None)
    results = run_kernels(once, device)
    values = device.empty((1 + len(shifts), *results.values.shape[1:]), np.float64)
    values[:1] = results.values
    for draw, by_group in enumerate(shifts, 1):
        rows = device.upload(shifted_rows(problem.groups, by_group))
        y = replace(problem.y, values=device.contiguous(problem.y.values[rows]))
        values[draw] = run_kernels(replace(once, y=y), device).values[0]
    return results._replace(values=values)
