"""Generated stand-ins for the files that the manual's commands name, in the current folder."""

import zipfile

import numpy as np
import pandas as pd


def stock_months(first, last, date_format):
    months = pd.period_range(first, last, freq="M").strftime(date_format)
    return months, pd.MultiIndex.from_product([months, range(30)], names=["date", "permno"])


def write_researchers_files():
    rng = np.random.default_rng(0)
    months, rows = stock_months("1972-01", "2020-12", "%Y%m")
    characteristics = pd.DataFrame(rng.random((len(rows), 3)), rows, ["size", "value", "sic2"])
    characteristics.to_csv("datashare.csv")
    pd.DataFrame({"ret": rng.normal(0, 0.1, len(rows))}, rows).to_csv("crsp.csv")
    for name, columns in {
        "F-F_Research_Data_Factors.csv": ["Mkt-RF", "SMB", "HML"],
        "F-F_Research_Data_5_Factors_2x3.csv": ["Mkt-RF", "SMB", "HML", "RMW", "CMA"],
        "F-F_Momentum_Factor.CSV": ["Mom"],
    }.items():
        factors = pd.DataFrame(rng.normal(0.5, 4, (len(months), len(columns))), months, columns)
        (factors if columns == ["Mom"] else factors.assign(RF=0.3)).to_csv(name)


def write_anomalylab_wheel():
    """With the columns that examples/make_us_panel.py reads."""
    rng = np.random.default_rng(1)
    months, rows = stock_months("2010-01", "2020-12", "%Y-%m")
    panel = pd.DataFrame(rng.random((len(rows), 3)) + 1, rows, ["MktCap", "Illiq", "IdioVol"])
    panel["return"], panel["industry"] = rng.normal(1, 10, len(rows)), np.arange(len(rows)) % 3
    market = pd.DataFrame({"date": months, "MKT(3F)": rng.normal(1, 4, len(months))})
    with zipfile.ZipFile("anomalylab-0.7.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("anomalylab/datasets/panel_data.csv", panel.to_csv())
        wheel.writestr("anomalylab/datasets/time_series_data.csv", market.to_csv(index=False))
        for name, text in {
            "METADATA": "Metadata-Version: 2.1\nName: anomalylab\nVersion: 0.7.0\n",
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            "RECORD": "",
        }.items():
            wheel.writestr(f"anomalylab-0.7.0.dist-info/{name}", text)
