"""Tables large enough for the solver's shortcuts, and for its workspace to start small."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import infobottle as ib
from reference import bottleneck as reference
from reference.matrix_form import Textbook
from support.tables import FAMILIES, make_table, softmax_table

needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="RLIMIT_AS binds only on Linux")


def run_within(spare_bytes, code, setup=""):
    """What the code prints, in a process that may map only so much more once it has imported."""
    script = f"""
import mmap, resource
import numpy as np
from scipy import sparse
import infobottle as ib
ib.solve(np.eye(2), 2, threads=1)
{setup}
limit = int(open("/proc/self/statm").read().split()[0]) * mmap.PAGESIZE + {spare_bytes}
resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
try:
    {code}
except (MemoryError, ValueError) as error:
    print(type(error).__name__, error)
"""
    return subprocess.check_output([sys.executable, "-c", script], text=True, timeout=300)


def repeated_rows(n_distinct, n_copies, n_y):
    distinct = np.random.default_rng(n_distinct).dirichlet(np.full(n_y, 0.1), n_distinct)
    return distinct, np.repeat(distinct, n_copies, axis=0)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_shortcuts_do_as_well_as_annealing(family):
    joint = make_table(family, 110, 45, 31)
    betas = ib.onset(joint).beta * np.geomspace(1.05, 8, 6)
    assert (ib.curve(joint, betas).objective <= Textbook(joint).anneal(betas) + 1e-5).all()


@pytest.mark.parametrize("alpha", [1, 0])
def test_the_workspace_grows_to_the_clusters_that_are_needed(alpha):
    distinct, joint = repeated_rows(150, 5, 40)
    found, expected = (ib.solve(table, 50, alpha=alpha) for table in (joint, distinct))
    assert found.converged
    assert found.n_clusters == expected.n_clusters == 150
    assert found.objective == pytest.approx(expected.objective, abs=1e-6)
    assert_allclose(ib.evaluate(joint, found.encoder).relevance, found.relevance, atol=1e-9)


def test_a_growing_solve_does_not_depend_on_the_threads():
    _, joint = repeated_rows(150, 5, 40)
    one, three = (ib.solve(joint, 2.5, threads=threads) for threads in (1, 3))
    assert_array_equal(one.encoder, three.encoder)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("shape", [(300, 200), (1200, 40)])
def test_a_curve_does_not_depend_on_the_threads(form, shape):
    joint = form(softmax_table(*shape, seed=1))
    one, two = (ib.curve(joint, [2.5, 3.5], threads=threads) for threads in (1, 2))
    assert_array_equal(one.objective, two.objective)
    assert_array_equal(one[1].encoder, two[1].encoder)


def test_the_tables_of_a_stack_do_not_share_their_rounded_copy():
    stack = np.stack([softmax_table(100, 50, seed) for seed in range(3)])
    alone = [ib.solve(table, 4).objective for table in stack]
    assert_array_equal(ib.solve(stack, 4, threads=1).objective, alone)


def test_float32_steps_leave_a_float64_solution(place):
    joint = softmax_table(80, 50, seed=2)
    found = ib.solve(place.put(joint), 2.5, tol=1e-13)
    encoder = place.get(found.encoder)
    objective = reference.stats(joint, encoder, 2.5)[2]
    assert found.converged
    assert found.objective == pytest.approx(objective, abs=1e-11)
    assert Textbook(joint).run(encoder, 2.5, 100, tol=1e-16)[1] > objective - 1e-10


@pytest.mark.parametrize("scale", [1e-11, 1e-45, 1e-200])
def test_rows_and_columns_too_light_for_float32(scale):
    joint = softmax_table(120, 60, seed=3)
    expected = ib.solve(joint[10:, 10:], 4)
    joint[:10] *= scale
    joint[:, :10] *= scale
    found = ib.solve(joint, 4)
    assert found.converged
    assert found.objective == pytest.approx(expected.objective, abs=1e-5)


@pytest.mark.parametrize("beta", [300, 1e4, 1e8])
def test_few_clusters_at_a_beta_where_the_encoder_underflows(beta):
    joint = make_table("smooth", 200, 40, 0)
    start = np.random.default_rng(0).random((200, 6))
    found = ib.solve(joint, beta, n_clusters=6, init=start)
    assert found.converged
    assert found.relevance == pytest.approx(ib.partition(joint, 6).relevance, abs=1e-3)


def test_a_start_from_the_rows_that_is_worse_than_one_cluster():
    """At α = 1 a cluster for every row is a local optimum here, with an objective above zero."""
    assert ib.solve(make_table("sparse", 600, 50, 0), 4, alpha=0.5).objective < -0.0056


def test_the_colour_curve_on_a_coarse_grid(shared_data):
    joint = np.load(shared_data("colour") / "joint.npy")
    published = np.loadtxt(shared_data("colour") / "curve_bits.csv", delimiter=",", skiprows=1)
    betas = published[::15, 0]
    found = ib.curve(joint, betas[betas > 100])
    last = found[found.beta < 200]
    assert (last.objective <= Textbook(joint).anneal(last.beta) + 1e-5).all()


@pytest.mark.parametrize(("width", "beta"), [(2, 1.5), (4, 2)])
def test_a_narrow_channel_does_not_crawl(width, beta):
    """Its clusters can slide along the rows at almost no change in the objective."""
    grid = np.arange(100)
    joint = np.exp(-0.5 * ((grid[:, None] - grid) / width) ** 2)
    found = ib.solve(joint, beta, max_iter=800)
    assert found.converged
    assert found.objective == pytest.approx(ib.solve(joint, beta, tol=1e-10).objective, abs=1e-6)


def test_momentum_comes_to_rest_just_above_the_colour_onset(shared_data):
    joint = np.load(shared_data("colour") / "joint.npy")
    assert ib.curve(joint, np.linspace(1.0073, 1.0083, 9), max_iter=5000).converged.all()


def test_a_curve_that_leaps_from_one_cluster_a_row_to_a_few():
    joint = np.random.default_rng(0).gamma(3, size=(200, 100))
    betas = ib.onset(joint).beta * np.array([1.03, 2])
    found = ib.curve(joint, betas)
    assert found.n_clusters[0] < 20 < found.n_clusters[1]
    assert found.objective[0] == pytest.approx(ib.solve(joint, betas[0]).objective, abs=1e-6)


def test_few_soft_clusters_beat_the_best_hard_ones(shared_data):
    """Sweeps from the best hard clustering end at −2.3860."""
    stored = np.load(shared_data("newsgroups") / "counts_csr.npz")
    counts = sparse.csr_array((stored["data"].astype(float), stored["indices"], stored["indptr"]))
    assert ib.solve(counts, 20, n_clusters=4).objective < -2.3865


def test_every_row_can_have_a_cluster():
    found = ib.solve(sparse.eye_array(900), 3)
    assert found.n_clusters == 900
    assert found.relevance == pytest.approx(np.log(900))


@needs_linux
def test_a_tall_table_takes_memory_for_its_few_clusters():
    table = "np.random.default_rng(0).dirichlet([0.5] * 3, 30_000)"
    assert run_within(2**28, f"print(ib.solve({table}, 5, threads=1).n_clusters)") == "3\n"


@needs_linux
def test_numba_needs_room_for_its_results_only_once():
    """The results take 1 GiB of address space, of which only the clusters' part is touched."""
    pytest.importorskip("numba")
    setup = "from infobottle import jit; jit.solve(np.eye(2), 2.0, threads=1)"
    table = "np.random.default_rng(0).dirichlet([0.5] * 3, 30_000)"
    code = f"print(jit.solve({table}, 5.0, threads=1).n_clusters)"
    assert run_within(2**30 + 2**28, code, setup) == "3\n"


@needs_linux
def test_clusters_that_outgrow_the_memory_name_the_remedy():
    printed = run_within(2**28, "ib.solve(sparse.eye_array(5000), 3, threads=1)")
    assert printed.startswith("MemoryError")
    assert "n_clusters" in printed


@needs_linux
def test_an_onset_that_cannot_fit_is_refused():
    printed = run_within(2**27, "ib.onset(np.ones((100_000, 2)), threads=1)")
    assert printed.startswith("MemoryError")
    assert "(100000, 2)" in printed
