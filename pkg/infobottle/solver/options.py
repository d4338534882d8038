"""The arguments that `solve` and `curve` share: their checks, and the choice of a device."""

import warnings
from typing import Any

from infobottle import _native
from infobottle._native import SolverMethod
from infobottle.common.arrays import Array
from infobottle.common.checks import real_number, thread_count, whole_number
from infobottle.common.devices import find_device
from infobottle.common.exceptions import ConvergenceWarning
from infobottle.solver.backend import Joint, SolverOptions, Start, Stats
from infobottle.solver.cpu import CpuJoint
from infobottle.solver.gpu import GpuJoint


def open_joint(joint: Any, init: Any = None) -> Joint:
    """The table, with the kernels of the device where it and ``init`` live."""
    return GpuJoint(joint) if find_device(joint=joint, init=init) else CpuJoint(joint)


def check_options(
    table: Joint,
    *,
    n_clusters: int | None,
    alpha: float,
    init: Array | None,
    accelerate: bool,
    tol: float | None,
    max_iter: int,
    seed: int,
    threads: int | None,
) -> tuple[Start, SolverOptions]:
    """The checked start and options."""
    n_x, n_y = table.shape[-2:]
    limit = n_x if n_clusters is None else whole_number("n_clusters", n_clusters)
    if accelerate:
        limit = min(limit, n_x)
    if init is not None:
        init = table.encoder(init)
        shape = tuple(init.shape)
        if shape[:-1] not in ((n_x,), table.shape[:-1]) or shape[-1] == 0:
            raise ValueError(
                f"init has shape {shape}; for joint of shape {table.shape} it must be an encoder "
                f"({n_x}, Z)."
            )
        if n_clusters is not None and shape[-1] > n_clusters:
            raise ValueError(f"init has {shape[-1]} clusters, but n_clusters is {n_clusters}.")
        if not accelerate:
            limit = shape[-1]
    return Start(encoder=init), SolverOptions(
        method=SolverMethod.accelerated if accelerate else SolverMethod.textbook,
        alpha=real_number("alpha", alpha, maximum=1.0),
        tol=_native.default_tolerance(n_x, n_y) if tol is None else real_number("tol", tol),
        max_iter=whole_number("max_iter", max_iter),
        max_clusters=limit,
        seed=whole_number("seed", seed, 0, 2**64 - 1),
        threads=thread_count(threads),
    )


def check_memory(
    table: Joint, start: Start, options: SolverOptions, *, solutions: int = 0, states: int = 0
) -> None:
    """Refuse a problem whose workspace, with so many results, could outgrow the memory.

    On the CPU the default solver takes memory as it finds clusters, so only its start must fit.
    """
    grows = isinstance(table, CpuJoint) and options.method == SolverMethod.accelerated
    n_x, n_y = table.shape[-2:]
    itemsize = table.dtype.itemsize
    kept_per_cluster = solutions * (n_x + n_y) * itemsize + states * (n_y + 1) * 8

    def needed(trial: SolverOptions, n_start: int = 0) -> float:
        kept = kept_per_cluster * (1 if grows else trial.max_clusters)
        return kept + _native.solver_workspace_bytes(
            n_x=n_x, n_y=n_y, itemsize=itemsize, options=trial, n_start=n_start, grows=grows
        )

    size = needed(options, 0 if start.encoder is None else start.encoder.shape[-1])
    if size <= (memory := table.memory()):
        return
    advised = options
    while advised.max_clusters > 1 and needed(advised) > memory / 2:
        advised = advised._replace(max_clusters=advised.max_clusters // 2)
    raise ValueError(
        f"With up to {options.max_clusters:,} clusters this problem could need "
        f"{size / 2**30:,.0f} GiB, and there are {memory / 2**30:,.0f}. Set n_clusters "
        f"to at most {advised.max_clusters:,}."
    )


def warn_unless_converged(stats: Stats, options: SolverOptions, what: str) -> None:
    """One warning for all rows. A textbook run with ``tol=0`` asked for its count of sweeps."""
    has_goal = options.tol > 0 or options.method == SolverMethod.accelerated
    if has_goal and (missed := stats["converged"].tolist().count(0)):
        where = f" for {missed} of {len(stats)} {what}" if len(stats) > 1 else ""
        warnings.warn(
            f"The iteration did not converge in {options.max_iter} sweeps{where}; raise max_iter "
            "or tol.",
            ConvergenceWarning,
            stacklevel=3,
        )
