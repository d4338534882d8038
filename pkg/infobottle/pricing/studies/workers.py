"""Jobs spread through joblib, with the panel sent to each worker once.

Threads share the panel, joblib's processes map one copy of its arrays, and Ray puts an argument in
its object store once. Dask would send it with every job, and data scattered ahead is lost with the
workers that hold it. So there it goes out as worker plugins, which the scheduler keeps and gives
to every worker, even one that joins later or replaces a dead one.
"""

import pickle
import secrets
import sys
import threading
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import ExitStack, contextmanager
from typing import Any

from infobottle.common.extras import require
from infobottle.pricing.data.panel import Panel
from infobottle.pricing.studies.jobs import Job
from infobottle.pricing.studies.schema import Record

#: Dask's messages hold at most 2 GB of plain bytes.
PIECE_BYTES = 1 << 28

#: In each process, by token: a panel, or its pickle in numbered pieces until a job first needs it.
_delivered: dict[str, Panel | dict[int, bytes]] = {}
_lock = threading.Lock()


def run_jobs(
    jobs: Sequence[Job], panel: Panel, estimator: str, n_jobs: int | None
) -> Generator[Record, None, None]:
    """Each job's record, as soon as the backend can hand it over."""
    if not jobs:
        return
    joblib = require("joblib", "pricing")
    backend, _ = joblib.parallel.get_active_backend()
    streams = backend.supports_return_generator
    with ExitStack() as stack:
        stack.enter_context(_explaining_deaths())
        client = getattr(backend, "client", None)
        reference = panel if client is None else stack.enter_context(_on_dask(client, panel))
        parallel = joblib.Parallel(
            n_jobs,
            return_as="generator_unordered" if streams else "list",
            batch_size=1,
            mmap_mode="c",
        )
        stack.enter_context(parallel)
        # Ray's backend answers only when a whole call is done, so there a call is a few jobs.
        size = len(jobs) if streams else 2 * joblib.effective_n_jobs(n_jobs)
        for start in range(0, len(jobs), size):
            batch = jobs[start : start + size]
            yield from parallel(joblib.delayed(_run)(job, reference, estimator) for job in batch)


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


def _run(job: Job, panel: Panel | str, estimator: str) -> Record:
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
    _delivered[token] = panel  # With a single worker thread, joblib runs the jobs right here.
    try:
        pickled = pickle.dumps(panel, protocol=5)
        for number, start in enumerate(range(0, len(pickled), PIECE_BYTES)):
            piece = Piece(token, number, pickled[start : start + PIECE_BYTES])
            client.register_plugin(piece, name=f"{token}-{number}")
            names.append(f"{token}-{number}")
        del pickled, piece
        yield token
    finally:
        _forget(token)
        for name in names:
            client.unregister_worker_plugin(name)
