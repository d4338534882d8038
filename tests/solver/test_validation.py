"""`curve` with held-out counts."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import infobottle as ib
from reference import bottleneck as reference
from reference.bottleneck import sampled_groups


def test_it_finds_the_four_true_groups():
    found = 0
    for seed in range(20):
        counts, groups = sampled_groups(seed)
        best = ib.curve(counts, validation=0.2).best
        agreement = reference.information(
            np.eye(4)[groups].T @ np.eye(best.n_clusters)[best.labels]
        )
        found += best.n_clusters == 4 and agreement > 0.9 * np.log(4)
    assert found >= 18


def test_independent_samples_have_next_to_no_relevance():
    best = []
    for seed in range(10):
        x, y = np.random.default_rng(seed).integers(20, size=(2, 1000))
        found = ib.curve(ib.joint_table(x, y), validation=0.2)
        assert found.relevance[-1] > 0.15
        assert found.held_out_relevance.max() < 0.02
        best.append(found.best.relevance)
    assert np.median(best) == 0
    assert np.mean(best) < 0.02


def test_a_second_table_is_scored_by_its_gain_in_likelihood():
    rng = np.random.default_rng(0)
    training, held_out = rng.poisson(np.eye(6)[:, :5] * 6 + 0.5, (2, 6, 5))
    found = ib.curve(training, [1, 3, 30], validation=held_out)
    assert_array_equal(found.relevance, ib.curve(training, [1, 3, 30]).relevance)
    prior = reference.normalised(training.sum(0) + 0.5)
    for point, score in zip(found, found.held_out_relevance, strict=True):
        decoder = reference.normalised(point.encoder.T @ training + 0.5, 1)
        total = np.einsum("xy,xz,zy", held_out, point.encoder, np.log(decoder / prior))
        assert score == pytest.approx(total / held_out.sum(), abs=1e-12)


@pytest.mark.parametrize("form", [np.array, sparse.csc_array, torch.tensor])
def test_every_form_splits_alike_and_survives_pickling(form):
    counts, betas = sampled_groups(0)[0], [1, 3, 8, 30]
    given = form(counts.astype(float))
    found = pickle.loads(pickle.dumps(ib.curve(given, betas, validation=0.25, seed=3)))
    expected = ib.curve(counts, betas, validation=0.25, seed=3)
    assert given.sum() == counts.sum()
    assert_allclose(found.held_out_relevance, expected.held_out_relevance, atol=1e-4)
    assert found.best.beta == expected.best.beta
    assert found[:1].best.n_clusters == 1


def test_the_plot_shows_the_held_out_relevance_and_the_best_point():
    found = ib.curve(sampled_groups(0)[0], [1, 3, 8, 30], validation=0.2)
    ax = found.plot()
    lines = {line.get_label(): line for line in ax.lines}
    assert_array_equal(lines["held out"].get_ydata(), found.held_out_relevance)
    assert lines["best"].get_xdata()[0] == found.best.complexity
    plt.close(ax.figure)


@pytest.mark.parametrize(
    ("joint", "validation", "message"),
    [
        (np.eye(2) / 2, 0.2, "does not hold whole counts"),
        (np.eye(2) / 2, np.eye(2), "needs its counts"),
        (np.eye(2) * 9, 1, "between 0 and 1"),
        (np.eye(2) * 9, np.eye(3), r"validation has shape \(3, 3\)"),
        (np.eye(2) * 9, -np.eye(2), r"validation\[0, 0\] is -1"),
        (np.eye(2), 1e-6, "too few"),
    ],
)
def test_bad_input(joint, validation, message):
    with pytest.raises(ValueError, match=message):
        ib.curve(joint, validation=validation)


def test_best_needs_validation():
    with pytest.raises(AttributeError, match="validation="):
        _ = ib.curve(np.eye(2), [2]).best
