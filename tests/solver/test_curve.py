"""`curve`: its grid, its points and its plot."""

import matplotlib.pyplot as plt
import numpy as np
import pytest

import infobottle as ib
from reference import bottleneck as reference
from support.tables import FAMILIES, make_table


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("options", [{}, {"n_clusters": 3}, {"alpha": 0}])
def test_the_objective_is_concave(family, options):
    joint = make_table(family, 18, 11, 7)
    found = ib.curve(joint, ib.onset(joint).beta * np.geomspace(0.8, 30, 60), **options)
    beta, objective = found.beta, found.objective
    share = (beta[1:-1] - beta[:-2]) / (beta[2:] - beta[:-2])
    assert (objective[1:-1] >= (1 - share) * objective[:-2] + share * objective[2:] - 1e-5).all()
    assert objective[0] == 0
    assert found.converged.all()


@pytest.mark.filterwarnings("ignore::infobottle.ConvergenceWarning")
@pytest.mark.parametrize("family", ["random", "sparse"])
def test_a_limited_curve_never_loses_a_solution_that_it_had(family):
    for seed in range(12):
        found = ib.curve(make_table(family, 15, 17, seed), n_clusters=3, max_iter=300)
        assert (np.diff(found.objective) <= 1e-9).all()


def test_points_follow_betas_and_expand_to_solutions():
    joint, betas = make_table("smooth", 15, 9, 0), [7, 0, 1e6, 2.5, 7]
    given = joint.copy()
    found = ib.curve(given, betas)
    given[:] = 1
    assert found.beta.tolist() == betas
    for i, point in enumerate(found):
        assert (point.objective, point.n_clusters) == (found.objective[i], found.n_clusters[i])
        expected = reference.stats(joint, point.encoder, betas[i])[:2]
        np.testing.assert_allclose([point.complexity, point.relevance], expected, atol=1e-10)
    assert found[-1].beta == 7


@pytest.mark.parametrize("family", FAMILIES)
def test_the_automatic_grid_runs_from_onset_to_saturation(family):
    joint = make_table(family, 20, 12, 1)
    found = ib.curve(joint)
    assert found.beta[0] == ib.onset(joint).beta
    assert found.relevance[0] < 1e-6
    assert found.relevance[-1] >= 0.998 * reference.information(joint)
    fine = ib.curve(joint, np.geomspace(found.beta[0], found.beta[-1], 300))
    drawn = np.interp(fine.complexity, found.complexity, found.relevance)
    assert np.abs(fine.relevance - drawn).max() < 2e-3 * found.relevance[-1]
    assert len(found) < 150


@pytest.mark.parametrize(
    ("joint", "options", "relevance"),
    [
        (np.ones((3, 4)), {}, 0),
        (np.eye(4), {}, np.log(4)),
        (np.eye(4), {"n_clusters": 2}, np.log(2)),
        (np.eye(4), {"n_clusters": 1}, 0),
    ],
)
def test_the_automatic_grid_on_degenerate_tables(joint, options, relevance):
    found = ib.curve(joint, **options)
    assert found.relevance[-1] == pytest.approx(relevance, abs=1e-6)
    assert len(found) < 30
    plt.close(found.plot().figure)


def test_the_published_colour_curve(shared_data):
    """Every thirtieth point; bench/bench_long.py checks them all."""
    joint = np.load(shared_data("colour") / "joint.npy")
    published = np.loadtxt(shared_data("colour") / "curve_bits.csv", delimiter=",", skiprows=1)
    beta, complexity, relevance = published[::30].T
    found = ib.curve(joint, beta)
    assert (found.objective <= (complexity - beta * relevance) * np.log(2) + 1e-5).all()
    assert found.relevance[0] / np.log(2) == pytest.approx(4.3712001328, abs=1e-9)


def test_threads_do_not_change_the_result():
    joint, betas = make_table("block", 40, 30, 0), np.geomspace(1, 100, 100)
    one, three = (ib.curve(joint, betas, threads=threads) for threads in (1, 3))
    np.testing.assert_array_equal(one.objective, three.objective)


def test_progress(capsys):
    calls = []
    ib.curve(np.eye(2), [2, 3, 4], progress=lambda *call: calls.append(call))
    ib.curve(np.eye(2), [2, 3, 4], progress=True)
    assert calls[-1] == (3, 3)
    assert "3 of 3" in capsys.readouterr().err


def test_the_plot_shows_the_tangent_and_the_bound():
    joint = make_table("smooth", 12, 12, 0)
    ax = ib.curve(joint).plot()
    _, tangent, _, bound = ax.lines
    x, y = tangent.get_data()
    assert x[1] / y[1] == pytest.approx(ib.onset(joint).beta)
    assert bound.get_ydata()[0] == pytest.approx(reference.information(joint))
    plt.close(ax.figure)


@pytest.mark.parametrize(
    ("joint", "betas", "message"),
    [
        (np.eye(2), [1, -2], r"betas\[1\] is -2"),
        (np.eye(2), [], "non-empty"),
        (np.eye(2), 3, "list of numbers"),
        (np.ones((2, 2, 2)), [1], r"must be a table \(X, Y\)\."),
        (np.zeros((2, 2)), None, "all zero"),
    ],
)
def test_bad_input(joint, betas, message):
    with pytest.raises(ValueError, match=message):
        ib.curve(joint, betas)


def test_a_slice_is_a_curve_of_those_points(place):
    joint = make_table("smooth", 9, 7, 0)
    whole = ib.curve(place.put(joint), [1, 3, 9, 27])
    assert whole.information == pytest.approx(reference.information(joint))
    for index in (slice(None, 0, -2), [3, 1], (3, 1), np.array([-1, 1])):
        part = whole[index]
        assert place.get(part.beta).tolist() == [27, 3]
        assert part[1].relevance == whole[1].relevance == place.get(part.relevance)[1]
    assert len(whole[whole.beta > 2]) == 3
    assert len(whole[9:]) == 0
