"""Print the accuracy of conditional information, and the false alarms and power of its test.

    PYTHONPATH=tests python bench/conditional_quality.py accuracy|alarms|power [DRAWS]

"power" also runs tigramite, which takes about a second a draw.
"""

import sys
import warnings

import numpy as np

import infobottle as ib
from baselines.information import tigramite_test
from information_quality import cell
from support.conditional_tasks import TASKS, common_spread, confounded, slow_series, two_coins

FIRST_SEED, LEVEL = 1000, 0.05
ACCURACY_ROWS, TEST_ROWS, PERMUTATIONS = 2000, 500, 99


def slow_confounded(rng, n):
    z, a, b = slow_series(rng, n, 3).T
    return z + a, z + b, z


def linked(rng, n, link):
    x, y, z = confounded(rng, n)
    return x, y + link(x - z[:, 0] ** 2, z[:, 0]), z


INDEPENDENT = {
    "Independent rows": lambda rng, n: (*rng.normal(size=(2, n)), None),
    "AR(0.95) series": lambda rng, n: (*slow_series(rng, n, 2).T, None),
    "A curved confounder": confounded,
    "Squares of three columns": lambda rng, n: confounded(rng, n, width=3),
    "A spread that z sets": common_spread,
    "Two coins that z biases": two_coins,
    "AR(0.95) series, given a third that both hold": slow_confounded,
} | {
    name: TASKS[name][0]
    for name in (
        "A sine of two columns",
        "Slopes by class, in a frame",
        "A layer given the one before",
    )
}
DEPENDENT = {
    "None": confounded,
    "Linear": lambda rng, n: linked(rng, n, lambda a, z: 0.15 * a),
    "A square": lambda rng, n: linked(rng, n, lambda a, z: 0.3 * a**2),
    "A slope that z sets": lambda rng, n: linked(rng, n, lambda a, z: 0.4 * a * z),
}


def samples(draw, n, draws):
    return (draw(np.random.default_rng(FIRST_SEED + i), n) for i in range(draws))


def our_test(**options):
    return lambda *data: ib.independence_test(*data, n_permutations=PERMUTATIONS, **options).p_value


def print_row(*cells):
    print("| " + " | ".join(cells) + " |", flush=True)


def print_rejections(cases, tests, draws):
    print_row("Sample", *tests)
    for name, draw in cases.items():
        p_values = ([test(*v) for v in samples(draw, TEST_ROWS, draws)] for test in tests.values())
        print_row(name, *(f"{np.mean(np.less_equal(p, LEVEL)):.1%}" for p in p_values))


def accuracy(draws=10):
    methods = "auto", "ksg", "copula"
    print_row("Sample", "Truth", *methods)
    for name, (draw, truth) in TASKS.items():
        data = list(samples(draw, ACCURACY_ROWS, draws))
        print_row(name, f"{truth:.3f}", *(cell(estimates(data, method)) for method in methods))


def estimates(data, method):
    try:
        return [ib.mutual_information(x, y, given=z, method=method) for x, y, z in data]
    except ValueError:
        return None


def alarms(draws=400):
    print_rejections(INDEPENDENT, {"auto": our_test()}, draws)


def power(draws=40):
    tests = {
        "auto": our_test(),
        "KSG, k = 50": our_test(k=50),
        "tigramite, k = 50": lambda *data: tigramite_test(*data, 50, PERMUTATIONS)[1],
    }
    print_rejections(DEPENDENT, tests, draws)


if __name__ == "__main__":
    warnings.simplefilter("ignore", ib.EstimateWarning)
    study, *draws = sys.argv[1:]
    {"accuracy": accuracy, "alarms": alarms, "power": power}[study](*map(int, draws))
