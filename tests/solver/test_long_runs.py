"""Long runs: ``max_complexity``, the order of a curve's points, progress and interruption."""

import pickle
import signal
import sys

import numpy as np
import pytest
from scipy import sparse

import infobottle as ib
from infobottle.solver import beta_grid, gpu_matmul
from infobottle.solver.cpu import CpuJoint
from infobottle.solver.gpu import GpuJoint
from reference import bottleneck as reference
from support.tables import FAMILIES, make_table


@pytest.fixture
def solved(monkeypatch):
    """The β of each call that a curve makes to the CPU's solver."""
    calls, follow = [], CpuJoint.follow

    def recording(table, betas, *arguments):
        calls.append(betas.tolist())
        return follow(table, betas, *arguments)

    monkeypatch.setattr(CpuJoint, "follow", recording)
    return calls


def stop_after(count, error):
    def progress(done, total):
        if done >= count:
            raise error

    return progress


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("options", [{}, {"n_clusters": 4}, {"alpha": 0}])
@pytest.mark.parametrize("n_betas", [6, 90])
def test_a_limited_curve_is_the_start_of_the_whole(family, options, n_betas):
    joint = make_table(family, 14, 9, 3)
    betas = np.random.default_rng(0).permutation(np.geomspace(0.5, 300, n_betas))
    whole = ib.curve(joint, betas, **options)
    expected = whole[whole.complexity <= 1.05]
    found = ib.curve(joint, betas, max_complexity=1.05, **options)
    assert found.beta.tolist() == expected.beta.tolist()
    assert (found.objective <= expected.objective + 1e-5).all()


@pytest.mark.parametrize("betas", [None, [2, 3, 1e6], np.geomspace(1, 1e3, 400)])
def test_little_is_solved_beyond_the_limit(solved, betas):
    joint = make_table("smooth", 30, 20, 0)
    edge = ib.solve(joint, complexity=1.2).beta
    solved.clear()
    ib.curve(joint, betas, max_complexity=1.2)
    beyond = [beta for call in solved for beta in call if beta > edge]
    assert max(beyond) <= 1.31 * edge
    assert len(beyond) <= 8


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("limit", [0.02, 1.0])
def test_an_automatic_grid_ends_at_the_limit(family, limit):
    joint = make_table(family, 20, 12, 1)
    found = ib.curve(joint, max_complexity=limit)
    assert found.beta[0] == ib.onset(joint).beta
    assert 0.99 * limit <= found.complexity[-1] <= limit
    assert np.diff(found.complexity).max() < 0.15 * limit


def test_limits_at_the_extremes():
    joint = make_table("smooth", 9, 7, 0)
    assert ib.curve(joint, max_complexity=0).beta.tolist() == [ib.onset(joint).beta]
    assert ib.curve(joint, [0.5, 50, 1], max_complexity=0).beta.tolist() == [0.5, 1]
    assert ib.curve(joint, max_complexity=np.inf).beta.tolist() == ib.curve(joint).beta.tolist()
    assert ib.curve(np.eye(4), max_complexity=1).complexity.tolist() == [0]
    assert len(ib.curve(np.ones((4, 3)), [2, 1e12], max_complexity=1)) == 2
    assert len(ib.curve(np.eye(4), [2, 1e12], max_complexity=np.log(4))) == 2
    empty = ib.curve(joint, [50], max_complexity=0.1)
    with pytest.raises(ValueError, match="no points"):
        empty.plot()
    for bad in (-1, np.nan, "much", np.ones(2)):
        with pytest.raises(ValueError, match="max_complexity is"):
            ib.curve(joint, max_complexity=bad)


def test_a_limit_with_a_start_or_the_textbook_iteration(solved):
    joint, betas = make_table("smooth", 12, 9, 0), np.geomspace(1, 100, 12)
    init = np.random.default_rng(0).random((12, 6))
    for accelerate in (True, False):
        whole = ib.curve(joint, betas, init=init, accelerate=accelerate)
        solved.clear()
        found = ib.curve(joint, betas, init=init, accelerate=accelerate, max_complexity=1)
        np.testing.assert_allclose(
            found.objective, whole.objective[whole.complexity <= 1], atol=1e-6
        )
        assert max(map(max, solved)) <= betas[len(found)]


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_limit_and_an_interruption_with_validation(form):
    counts = form(np.random.default_rng(0).poisson(3000 * make_table("smooth", 15, 9, 0)))
    betas = np.geomspace(1, 50, 15)
    whole = ib.curve(counts, betas, validation=0.2)
    limited = ib.curve(counts, betas, validation=0.2, max_complexity=1)
    stop = stop_after(4, KeyboardInterrupt())
    with pytest.raises(KeyboardInterrupt) as caught:
        ib.curve(counts, betas, validation=0.2, max_complexity=1, progress=stop)
    for part in (limited, caught.value.curve):
        expected = whole.held_out_relevance[np.isin(betas, part.beta)]
        np.testing.assert_allclose(part.held_out_relevance, expected, atol=1e-3)
        assert part.best.complexity <= 1
    assert ib.curve(counts, validation=0.2, max_complexity=0.5).best.complexity <= 0.5


@pytest.mark.parametrize("betas", [None, [9, 1.5, 3, 40]])
def test_a_limit_on_any_device(place, betas):
    joint = np.array([[0.1, 0.4], [0.35, 0.15]])
    expected = ib.curve(joint, betas, max_complexity=0.5)
    found = ib.curve(place.put(joint), betas, max_complexity=0.5)
    assert place.get(found.complexity).max() == pytest.approx(expected.complexity.max(), abs=5e-3)
    assert found[-1].complexity <= 0.5


def test_stages_start_at_the_cheap_end_and_lose_nothing(solved, monkeypatch):
    joint, betas = make_table("smooth", 100, 12, 0), np.geomspace(1, 100, 20)
    expected, counts = ib.curve(joint, betas), []
    solved.clear()
    monkeypatch.setattr(beta_grid, "STAGED_TABLE", 0)
    found = ib.curve(joint, betas, progress=lambda *count: counts.append(count))
    assert max(solved[0]) <= 3
    assert all(total >= 20 for _, total in counts)
    assert counts[-1][0] == counts[-1][1]
    np.testing.assert_allclose(found.objective, expected.objective, atol=1e-6)


def test_the_lowest_run_of_a_small_table_is_first(solved):
    ib.curve(make_table("smooth", 9, 7, 0), np.geomspace(1, 100, 100))
    assert solved[0][0] < 2


@pytest.mark.parametrize("kind", [KeyboardInterrupt, MemoryError, ZeroDivisionError])
def test_an_exception_carries_the_finished_points(place, kind):
    joint = np.array([[0.1, 0.4], [0.35, 0.15]])
    with pytest.raises(kind, match=r"sys\.last_value\.curve") as caught:
        ib.curve(place.put(joint), progress=stop_after(5, kind()))
    part = pickle.loads(pickle.dumps(caught.value.curve))
    betas = place.get(part.beta)
    assert len(betas) >= 4
    np.testing.assert_allclose(
        place.get(part.objective), ib.curve(joint, betas).objective, atol=1e-6
    )
    assert part[-1].beta == betas.max()


@pytest.fixture
def ctrl_c_is_heard():
    """A shell's background job starts with SIGINT ignored."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.usefixtures("ctrl_c_is_heard")
@pytest.mark.parametrize("threads", [1, 3])
def test_ctrl_c_inside_one_native_call_keeps_its_finished_points(threads):
    joint, betas = make_table("smooth", 40, 30, 0), np.linspace(2, 9, 3000)
    options = {"accelerate": False, "tol": 0, "max_iter": 1000, "threads": threads}
    counts = []

    def progress(done, total):
        counts.append(done)
        if done:
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt) as caught:
        ib.curve(joint, betas, progress=progress, **options)
    part = caught.value.curve
    assert counts[-1] <= len(part) < len(betas)
    assert part.objective[-1] == ib.curve(joint, part.beta[-1:], **options).objective[0]
    objective = reference.stats(joint, part[-1].encoder, part.beta[-1])[2]
    assert objective == pytest.approx(part.objective[-1], abs=1e-9)


def test_a_stopped_kernel_keeps_the_points_that_it_reported(gpu, monkeypatch):
    """The kernel is given only its first path, and then the call raises."""
    joint, betas = make_table("smooth", 7, 6, 3), np.array([3.0, 9.0])
    call = type(gpu.device).call

    def stopping(device, name, *arguments, **named):
        if name != "solve_paths":
            return call(device, name, *arguments, **named)
        call(device, name, **named | {"paths": named["paths"][:1]})
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(type(gpu.device), "call", stopping)
        patch.setattr(GpuJoint, "count_runs", lambda table, n_betas: n_betas)
        with pytest.raises(KeyboardInterrupt) as caught:
            ib.curve(gpu.put(joint), betas)
    (point,) = caught.value.curve
    objective = reference.stats(joint, gpu.get(point.encoder), 3)[2]
    assert objective == pytest.approx(ib.solve(joint, 3).objective, abs=1e-6)


def test_batches_of_matrix_products_are_kept(torch_gpu, monkeypatch):
    monkeypatch.setattr(gpu_matmul, "beats_teams", lambda *arguments: True)
    monkeypatch.setattr(gpu_matmul, "BATCH_ENTRIES", 1)
    joint = make_table("smooth", 7, 6, 3)
    options = {"accelerate": False, "tol": 0, "max_iter": 3}
    with pytest.raises(MemoryError) as caught:
        ib.curve(torch_gpu.put(joint), [9, 3, 5], progress=stop_after(2, MemoryError()), **options)
    expected = ib.curve(joint, [3, 5], **options).objective
    np.testing.assert_allclose(torch_gpu.get(caught.value.curve.objective), expected, atol=1e-9)


def test_an_exception_before_any_point_carries_an_empty_curve(monkeypatch):
    def fail(*arguments):
        raise MemoryError

    monkeypatch.setattr(CpuJoint, "follow", fail)
    with pytest.raises(MemoryError) as caught:
        ib.curve(np.eye(3), [2, 3])
    assert len(caught.value.curve) == 0


def test_solve_counts_sweeps_or_tables(place):
    joint, counts = make_table("smooth", 7, 6, 3), []
    found = ib.solve(place.put(joint), 5, progress=lambda *count: counts.append(count))
    assert counts[-1] == (found.n_iter, found.n_iter)
    ib.solve(place.put(np.stack([joint] * 3)), 5, progress=lambda *count: counts.append(count))
    assert counts[-1] == (3, 3)


def test_solve_reports_while_it_runs_and_can_be_stopped():
    joint = make_table("smooth", 40, 30, 0)
    stop = stop_after(100, ZeroDivisionError())
    with pytest.raises(ZeroDivisionError):
        ib.solve(joint, 5, accelerate=False, tol=0, max_iter=10**12, progress=stop)


def test_progress_toward_a_target(capsys):
    joint, counts = make_table("smooth", 7, 6, 3), []
    ib.solve(joint, complexity=0.5, progress=lambda *count: counts.append(count))
    assert counts[0] == (1, 2)
    assert counts[-1][0] == counts[-1][1] > 2
    ib.solve(np.stack([joint] * 2), complexity=0.5, progress=True)
    assert capsys.readouterr().err.endswith("2 of 2 tables\n")
    with pytest.raises(ValueError, match="progress is 'no'"):
        ib.solve(joint, 3, progress="no")


def test_a_limited_count_ends_complete():
    joint, counts = make_table("smooth", 9, 7, 0), []
    ib.curve(joint, [2, 50, 90], max_complexity=1, progress=lambda *count: counts.append(count))
    assert counts[-1][0] == counts[-1][1]
