"""Bootstrap the learning onset of a table of counts, inside one cached Numba function."""

import numba
import numpy as np

from infobottle import jit


@numba.njit(cache=True)
def resampled_onsets(counts, n_draws, rng):
    betas = np.empty(n_draws)
    table = np.empty_like(counts)
    for draw in range(n_draws):
        for index in np.ndindex(counts.shape):
            table[index] = rng.poisson(counts[index])
        betas[draw] = jit.onset(table).beta
    return betas


counts = np.array([[410, 60, 30], [120, 300, 80], [20, 90, 390]])
low, high = np.quantile(resampled_onsets(counts, 1000, np.random.default_rng(0)), [0.025, 0.975])
print(f"Learning begins between beta = {low:.2f} and {high:.2f}.")
