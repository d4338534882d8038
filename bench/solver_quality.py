"""How often the default solver and `Onset.predict` miss, on tables that were not used in tuning."""

import numpy as np

import infobottle as ib
from reference.matrix_form import Textbook
from support.tables import FAMILIES, make_table

SHAPES = [(5, 4)] * 8 + [(12, 20)] * 6 + [(30, 9)] * 4 + [(32, 32)] * 3 + [(64, 48)]


def optimality(family):
    """Our objective less the best textbook one, and less ours on the shuffled table."""
    above, spread = [], []
    for seed, shape in enumerate(SHAPES, start=5000):
        joint, rng = make_table(family, *shape, seed), np.random.default_rng(seed)
        betas = ib.onset(joint).beta * np.geomspace(1.01, 15, 20)
        rival = Textbook(joint).anneal(betas)
        for start in range(10):
            run = ib.curve(joint, betas, accelerate=False, tol=0, max_iter=300, seed=start)
            rival = np.minimum(rival, run.objective)
        along = ib.curve(joint, betas).objective
        shuffled = rng.permutation(rng.permutation(joint), axis=1)
        alone = ib.solve(np.stack([shuffled] * len(betas)), betas).objective
        above.append(np.maximum(along, alone) - rival)
        spread.append(np.abs(along - alone))
    return np.ravel(above), np.ravel(spread)


def prediction_errors(family):
    """At 1.001 β_c, for continuous onsets whose one new cluster weighs less than 0.01."""
    errors = []
    for seed in range(5000, 5300):
        joint = make_table(family, 4 + seed % 9, 6, seed)
        found = ib.onset(joint)
        if found.kind != "continuous":
            continue
        beta = 1.001 * found.beta
        solution = ib.solve(joint, beta, tol=0, max_iter=200_000)
        if solution.n_clusters == 2 and solution.marginal[1] < 0.01:
            expected = np.array([solution.complexity, solution.relevance])
            errors.append(np.abs(found.predict(beta) / expected - 1).max())
    return np.array(errors)


def misses(values, bound):
    return f"{(values > bound).sum()} of {len(values)}"


print("| Tables | Above textbook | Worst | Shuffled | Worst | `predict` | Median | Worst |")
print("| --- |" + " ---: |" * 7)
for family in FAMILIES:
    (above, spread), errors = optimality(family), prediction_errors(family)
    print(
        f"| {family} | {misses(above, 1e-5)} | {above.max():.0e} | {misses(spread, 1e-5)} "
        f"| {spread.max():.0e} | {misses(errors, 0.01)} | {np.median(errors):.3%} "
        f"| {errors.max():.2%} |"
    )
