"""Runs a problem on a GPU: a named method in our kernels, and "auto" in the caller's framework."""

from infobottle import _native
from infobottle.common.devices import Device
from infobottle.common.text import listed
from infobottle.information.gpu_auto.batches import run_auto
from infobottle.information.gpu_kernels import run_kernels
from infobottle.information.problem import Problem, Results


def run_on_gpu(problem: Problem, device: Device) -> Results:
    if not problem.options.info.on_gpu:
        names = listed([name for name, info in _native.ESTIMATOR_METHODS.items() if info.on_gpu])
        raise ValueError(
            f"method must be one of {names} on a GPU; move the data to the CPU for others."
        )
    run = run_auto if problem.options.method == "auto" else run_kernels
    return run(problem, device)
