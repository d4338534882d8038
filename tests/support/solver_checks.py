"""Checks of the solver that hold on every device."""

import numpy as np
from numpy.testing import assert_allclose

import infobottle as ib
from reference import bottleneck as reference

#: The tolerances that docs/gpu.md states.
TOLERANCE = {"f8": 1e-11, "f4": 1e-4}
SEARCH_TOLERANCE = 1e-5


def problem(shape, n_clusters, dtype="f8"):
    """Counts with zeros, an empty row and an empty column among them, and an encoder."""
    rng = np.random.default_rng([*shape, n_clusters])
    joint = rng.gamma(0.5, size=shape) * (rng.random(shape) < 0.9)
    joint[..., 0, 0] += 1
    joint[..., 2:3, :] = joint[..., 3:4] = 0
    return joint.astype(dtype), rng.dirichlet(np.ones(n_clusters), shape[:-1]).astype(dtype)


def check_textbook(place, shape, n_clusters, dtype="f8", alpha=1.0, beta=6.0, sweeps=3):
    joint, init = problem(shape, n_clusters, dtype)
    options = {"alpha": alpha, "accelerate": False, "tol": 0, "max_iter": sweeps}
    result = ib.solve(place.put(joint), beta, init=place.put(init), **options)
    encoder, decoder, marginal = map(place.get, (result.encoder, result.decoder, result.marginal))
    assert encoder.dtype == decoder.dtype == marginal.dtype == dtype
    stats = [result.complexity, result.relevance, result.objective]
    stats = np.stack([place.get(f) for f in stats] if len(shape) == 3 else stats, -1)
    close = {"atol": TOLERANCE[dtype], "rtol": 0}
    for i in np.ndindex(shape[:-2]):
        table = reference.normalised(joint[i])
        expected = reference.iterate(table, init[i], beta, sweeps, alpha)
        assert_allclose(encoder[i][table.any(1)], expected[table.any(1)], **close)
        assert_allclose(marginal[i], table.sum(1) @ expected, **close)
        assert_allclose(marginal[i][:, None] * decoder[i], expected.T @ table, **close)
        assert_allclose(decoder[i].sum(1), 1, **close)
        assert_allclose(stats[i], reference.stats(table, expected, beta, alpha), **close)
