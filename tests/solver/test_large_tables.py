"""Tables large enough for the solver's shortcuts, and for its workspace to start small."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import infobottle as ib
from reference.matrix_form import Textbook
from support.tables import FAMILIES, make_table

needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="RLIMIT_AS binds only on Linux")


def run_within(spare_bytes, code):
    """What the code prints, in a process that may map only so much more once it has imported."""
    script = f"""
import mmap, resource
import numpy as np
from scipy import sparse
import infobottle as ib
ib.solve(np.eye(2), 2, threads=1)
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


def test_every_row_can_have_a_cluster():
    found = ib.solve(sparse.eye_array(900), 3)
    assert found.n_clusters == 900
    assert found.relevance == pytest.approx(np.log(900))


@needs_linux
def test_a_tall_table_takes_memory_for_its_few_clusters():
    table = "np.random.default_rng(0).dirichlet([0.5] * 3, 30_000)"
    assert run_within(2**28, f"print(ib.solve({table}, 5, threads=1).n_clusters)") == "3\n"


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
