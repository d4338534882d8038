"""How often the look-ahead guard refuses an honest panel, and how often it catches a leak.

    python bench/leak_alarms.py [us_panel.parquet]

Each row reads many panels of one size. Generated panels have exposures to strong factors, a
predictor, short-term reversal and noise. With the file of examples/make_us_panel.py, panels are
also cut from real stocks. A leak is one characteristic taken from a month later.
"""

import sys

import numpy as np
import pandas as pd

from infobottle import pricing

#: Months, stocks and the number of panels.
SIZES = [
    *((n_months, 200, 100) for n_months in (1, 2, 4, 7, 12, 30)),
    (12, 10, 100),
    (120, 6, 100),
    (120, 30, 40),
    (100, 1000, 5),
]
LEAKS = ("mom1m", "size", "mom12m")
#: Each about twice as strong as in US stocks.
REVERSAL, PREDICTOR = -0.1, 0.1
N_NOISE, WARM_UP = 10, 13


def generated(rng, n_months, n_stocks):
    """An honest panel with one more month than asked, from which leaks can be taken."""
    shape = (WARM_UP + n_months + 1, n_stocks)
    columns = {f"noise{j}": rng.normal(size=shape) for j in range(N_NOISE)}
    columns |= {"beta": np.broadcast_to(rng.uniform(-1, 1, n_stocks), shape)}
    columns |= {"passing_beta": rng.uniform(-1, 1, shape), "signal": rng.normal(size=shape)}
    returns = 0.08 * (rng.standard_t(5, shape) + PREDICTOR * columns["signal"])
    for name in ("beta", "passing_beta"):
        returns += columns[name] * rng.normal(0.01, 0.05, (shape[0], 1))
    for t in range(1, shape[0]):
        returns[t] += REVERSAL * returns[t - 1]
    past = pd.DataFrame(returns).shift()
    columns |= {"mom1m": past, "mom12m": past.rolling(12).sum()}
    columns |= {"size": past.cumsum() + rng.normal(0, 2, n_stocks), "ret": returns}
    frame = pd.DataFrame({name: np.ravel(values[WARM_UP:]) for name, values in columns.items()})
    months = pd.period_range("2000-01", periods=n_months + 1, freq="M")
    return frame.assign(date=months.repeat(n_stocks), permno=frame.index % n_stocks)


def cut_from(real):
    """A function like `generated`, which draws months and stocks from a real panel."""
    real = real.assign(date=pd.PeriodIndex(real["date"], freq="M"))
    real = real.sort_values(["date", "permno"], ignore_index=True)
    # The file's momentum leaves out the last month.
    real["mom12m"] += np.log1p(real["mom1m"].clip(lower=-0.99))
    starts = np.append(real["date"].searchsorted(real["date"].unique()), len(real))

    def draw(rng, n_months, n_stocks):
        n_months = min(n_months, len(starts) - 2)
        first = rng.integers(len(starts) - n_months - 1)
        rows = real[starts[first] : starts[first + n_months + 1]]
        listed = real["permno"][starts[first] : starts[first + 1]]
        return rows[rows["permno"].isin(rng.choice(listed, n_stocks, replace=False))]

    return draw


def is_refused(frame, **options):
    try:
        pricing.read_panel(frame, timing="lagged", threads=1, **options)
    except ValueError as error:
        if "reveals" not in str(error):
            raise
        return True
    return False


def measure(draw, n_months, n_stocks, n_panels):
    """The numbers of honest panels refused, and of each leak caught."""
    rng, counts = np.random.default_rng(0), np.zeros(1 + len(LEAKS), int)
    for _ in range(n_panels):
        frame = draw(rng, n_months, n_stocks)
        kept = frame["date"] < frame["date"].max()
        unlagged = frame.groupby("permno")[list(LEAKS)].shift(-1)
        leaky = frame.assign(**unlagged)[kept]
        caught = [is_refused(leaky, characteristics=name) for name in LEAKS]
        counts += [is_refused(frame[kept]), *caught]
    return counts


if __name__ == "__main__":
    sources = {"generated": generated}
    if sys.argv[1:]:
        sources["US"] = cut_from(pd.read_parquet(sys.argv[1]))
    rows = [
        (name, *size, *measure(draw, *size)) for name, draw in sources.items() for size in SIZES
    ]
    header = ["source", "months", "stocks", "panels", "false alarms", *LEAKS]
    print(pd.DataFrame(rows, columns=header).to_string(index=False))
