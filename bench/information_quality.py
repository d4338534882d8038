"""Print how close the estimators of mutual information come to known answers, as Markdown tables.

    PYTHONPATH=tests python bench/information_quality.py [DRAWS] [METHOD ...]

The method "reference" is the NumPy form of "auto" in tests/reference.
"""

import sys
import warnings

import numpy as np

import infobottle as ib
from reference import auto_information
from support.information_tasks import BEYOND_NORMAL, CLASSES, LATER, TRAPS

FIRST_SEED, NULL_DRAWS = 200, 400


def estimates(task, method, draws):
    """One estimate for each draw, or None if the method refuses the task."""
    seeds = range(FIRST_SEED, FIRST_SEED + draws)
    samples = (task.draw(np.random.default_rng(seed), task.n) for seed in seeds)
    if method == "reference":
        return [auto_information.estimate(x, y) for x, y in samples]
    try:
        return [ib.mutual_information(x, y, method=method) for x, y in samples]
    except ValueError:
        return None


def cell(values):
    if values is None:
        return "refused"
    return f"{np.mean(values):z.3f} ± {np.std(values):.3f}".replace("-", "−")


def print_table(tasks, methods, draws):
    """Prints a row for each task, and returns the first method's errors."""
    print("\n| Sample | Truth | " + " | ".join(f'`"{method}"`' for method in methods) + " |")
    print("| --- |" + " ---: |" * (1 + len(methods)))
    errors = []
    for name, task in tasks.items():
        found = [estimates(task, method, draws) for method in methods]
        print(f"| {name} | {task.truth:z.3f} | " + " | ".join(map(cell, found)) + " |", flush=True)
        errors.append(np.mean(found[0] or np.nan) - task.truth)
    return np.abs(errors)


def main(draws="10", *methods):
    warnings.simplefilter("ignore", ib.EstimateWarning)
    methods = methods or ("auto", "ksg", "linear")
    print_table(TRAPS | CLASSES | LATER, methods, int(draws))
    errors = print_table(BEYOND_NORMAL, methods, int(draws))
    close = (errors <= [0.1 * task.truth for task in BEYOND_NORMAL.values()]).sum()
    print(f"\n{methods[0]}: {close} of {len(errors)} within 10%, mean error {errors.mean():.4f}")
    null = estimates(TRAPS["independent ReLU 32"], methods[0], NULL_DRAWS)
    print(f"{NULL_DRAWS} draws of independent ReLU units: {np.mean(null):.5f} ± {np.std(null):.5f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
