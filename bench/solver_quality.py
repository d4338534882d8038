"""How often the default solver, `Onset.predict` and `Curve.best` miss, on fresh tables."""

import numpy as np

import infobottle as ib
from reference.bottleneck import sampled_groups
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


def validated(tables):
    """The best solution of each table of counts, and the highest held-out relevance."""
    curves = [ib.curve(counts, validation=0.2) for counts in tables]
    return [curve.best for curve in curves], max(c.held_out_relevance.max() for c in curves)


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

seeds = range(5000, 5020)
print("\n| Sample, with 20% held out | Result |\n| --- | --- |")
for n in (5000, 10_000, 20_000):
    best, _ = validated(sampled_groups(seed, n)[0] for seed in seeds)
    found = sum(solution.n_clusters == 4 for solution in best)
    print(f"| {n:,} in 100×20 cells, from four groups | Four clusters in {found} of 20 draws |")
uniform = np.full(400, 1 / 400)
best, most = validated(
    np.random.default_rng(seed).multinomial(1000, uniform).reshape(20, 20) for seed in seeds
)
found = sum(solution.n_clusters == 1 for solution in best)
print(
    f"| 1,000 independent, in 20×20 cells | One cluster in {found} of 20 draws; held-out "
    f"relevance at most {most:.3f} |"
)
