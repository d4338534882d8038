"""Monthly ranks by SciPy, one month and one column at a time."""

import numpy as np
from scipy.stats import rankdata


def ranks(months, values):
    """2·midrank/(count + 1) − 1 of each column of ``values`` within each month; 0 for NaN."""
    months, values = np.asarray(months), np.asarray(values, float)
    result = np.zeros(values.shape)
    for month in np.unique(months):
        for j in range(values.shape[1]):
            rows = (months == month) & ~np.isnan(values[:, j])
            result[rows, j] = 2 * rankdata(values[rows, j]) / (rows.sum() + 1) - 1
    return result
