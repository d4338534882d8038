"""Jobs spread over the active joblib backend, with the panel sent to each worker once.

Threads share the panel, and joblib's processes map one copy of its arrays. On Ray it goes into the
object store. Dask would send it with every job, and data scattered ahead is lost with the workers
that hold it. So there it goes out as worker plugins, which the scheduler keeps and gives to every
worker, even one that joins later or replaces a dead one.
"""

import os
import pickle
import secrets
import sys
import threading
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from infobottle.common.extras import require
from infobottle.common.refusals import marking_refusals
from infobottle.pricing.data.panel import Panel
from infobottle.pricing.studies.jobs import Job, Outcome

#: How often a worker process looks whether its parent still lives.
_WATCH_SECONDS = 0.2
#: Dask's messages hold at most 2 GB of plain bytes.
PIECE_BYTES = 1 << 28

#: In each process, by token: a panel, or its pickle in numbered pieces until a job first needs it.
_delivered: dict[str, Panel | dict[int, bytes]] = {}
_lock = threading.Lock()


def run_jobs(
    jobs: Sequence[Job], panel: Panel, estimator: str, n_jobs: int | None
) -> Generator[Outcome, None, None]:
    """Each job's outcome, as soon as the backend can hand it over."""
    if not jobs:
        return
    joblib = require("joblib", "pricing")
    backend, _ = joblib.parallel.get_active_backend()
    with _explaining_deaths():
        if hasattr(backend, "client"):
            backend.effective_n_jobs(n_jobs)  # refuses a cluster that has no workers
            yield from _run_on_dask(backend, jobs, panel, estimator)
        else:
            yield from _run_on_joblib(backend, jobs, panel, estimator, n_jobs)


def _run_on_joblib(
    backend: Any, jobs: Sequence[Job], panel: Panel, estimator: str, n_jobs: int | None
) -> Iterator[Outcome]:
    joblib = require("joblib", "pricing")
    options: dict[str, Any] = {"batch_size": 1, "mmap_mode": "c"}
    if type(backend) in (joblib.parallel.LokyBackend, joblib.parallel.MultiprocessingBackend):
        own = [
            backend.backend_kwargs.get("initializer"),
            backend.backend_kwargs.get("initargs", ()),
        ]
        options |= {"initializer": _end_with_parent, "initargs": (os.getpid(), *own)}
    streams = backend.supports_return_generator
    return_as = "generator_unordered" if streams else "list"
    with joblib.Parallel(n_jobs, return_as=return_as, **options) as parallel:
        is_ray = type(backend).__module__.partition(".")[0] == "ray"
        sent = _OnRay(sys.modules["ray"].put(panel)) if is_ray else panel
        # Ray's backend answers only when a whole call is done, so there a call is a few jobs.
        size = len(jobs) if streams else 2 * joblib.effective_n_jobs(n_jobs)
        for start in range(0, len(jobs), size):
            batch = jobs[start : start + size]
            yield from parallel(joblib.delayed(_run)(job, sent, estimator) for job in batch)


def _run_on_dask(
    backend: Any, jobs: Sequence[Job], panel: Panel, estimator: str
) -> Iterator[Outcome]:
    """Through the client itself: joblib waits for ever on a job that kills its workers."""
    from distributed import as_completed

    client, options = backend.client, backend.submit_kwargs | {"pure": False}
    with _on_dask(client, panel) as token:
        futures = [client.submit(_run, job, token, estimator, **options) for job in jobs]
        try:
            for future in as_completed(futures, loop=client.loop):
                yield future.result()
        finally:
            client.cancel(futures)


def _end_with_parent(
    parent: int, initializer: Callable[..., object] | None, arguments: Any
) -> None:
    """Runs as a worker process starts. A parent that is killed cannot end its workers itself."""
    # A fork server stands between the two, and lives for as long as its workers do.
    is_own_child = os.getppid() == parent

    def watch() -> None:
        while os.getppid() == parent if is_own_child else _is_running(parent):
            time.sleep(_WATCH_SECONDS)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
    if initializer is not None:
        initializer(*arguments)


def _is_running(process: int) -> bool:
    try:
        os.kill(process, 0)  # Signal 0 only asks.
    except OSError:
        return False
    # A killed process still takes signals until its own parent has waited for it. Linux tells.
    with suppress(OSError):
        return b"State:\tZ" not in Path(f"/proc/{process}/status").read_bytes()
    return True


class _OnRay(NamedTuple):
    """The panel's place in Ray's object store."""

    reference: Any


@contextmanager
def _explaining_deaths() -> Iterator[None]:
    killed_on_dask = getattr(sys.modules.get("distributed"), "KilledWorker", BrokenExecutor)
    try:
        yield
    except (BrokenExecutor, killed_on_dask) as error:
        raise ChildProcessError(
            "A worker died during a fit, most often for want of memory. Run the study again with "
            "fewer fits at a time; those stored in its folder are not repeated."
        ) from error


def _run(job: Job, panel: Panel | _OnRay | str, estimator: str) -> Outcome:
    if isinstance(panel, _OnRay):
        return _run(job, require("ray", "cluster").get(panel.reference), estimator)
    with marking_refusals():
        return job.run(_unpack(panel) if isinstance(panel, str) else panel, estimator)


def _unpack(token: str) -> Panel:
    with _lock:
        panel = _delivered[token]
        if isinstance(panel, dict):
            pickled = b"".join([panel.pop(i) for i in range(len(panel))])
            panel = _delivered[token] = pickle.loads(pickled)
        return panel


def _keep(token: str, number: int, piece: bytes) -> None:
    if isinstance(pieces := _delivered.setdefault(token, {}), dict):
        pieces[number] = piece


def _forget(token: str) -> None:
    _delivered.pop(token, None)


@contextmanager
def _on_dask(client: Any, panel: Panel) -> Iterator[str]:
    """A token by which every worker finds the panel."""
    from distributed import WorkerPlugin

    class Piece(WorkerPlugin):
        def __init__(self, token: str, number: int, content: bytes) -> None:
            self.token, self.number, self.content = token, number, content

        def setup(self, worker: Any) -> None:
            _keep(self.token, self.number, self.content)
            self.content = b""

        def teardown(self, worker: Any) -> None:
            _forget(self.token)

    token, names = f"infobottle-panel-{secrets.token_hex(8)}", []
    try:
        pickled = pickle.dumps(panel, protocol=5)
        for number, start in enumerate(range(0, len(pickled), PIECE_BYTES)):
            piece = Piece(token, number, pickled[start : start + PIECE_BYTES])
            client.register_plugin(piece, name=f"{token}-{number}")
            names.append(f"{token}-{number}")
        del pickled, piece
        yield token
    finally:
        for name in names:
            client.unregister_worker_plugin(name)
