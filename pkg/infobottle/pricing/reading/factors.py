"""Factor returns from the files of Kenneth French's data library."""

import csv
import io
import math
import os
import re
from itertools import compress
from pathlib import Path

import numpy as np
import pandas as pd

from infobottle.pricing._names import name_key
from infobottle.pricing.reading.dates import as_periods, is_date, month_numbers
from infobottle.pricing.reading.files import SEPARATORS, open_bytes
from infobottle.pricing.reading.values import could_be_number, decimal_mark, not_a_number, to_number

#: French's largest monthly files take 5 MB.
MAX_BYTES = 64 << 20
MISSING_CODES = (-99.99, -999.0)
#: Factors move by some 2% a month, so a typical size is near 2 in percent and 0.02 in decimals.
_TYPICAL_SIZE = 0.2
_MONTH = re.compile(r"\d{6}")


def read_factors(
    path: str | os.PathLike,
    *more: str | os.PathLike,
    percent: bool = True,
    encoding: str = "utf-8",
    decimal: str | None = None,
    day_first: bool | None = None,
) -> pd.DataFrame:
    """Read monthly factor returns from French's CSV files, as downloaded (zipped or not).

    Only the first block of monthly rows is read: titles, annual rows and the footer are not.

    Parameters
    ----------
    path, *more : path
        Further files add their columns by month. Of columns with one name, the first is kept.
    percent : bool
        Whether the files are in percent, as French's are. Plainly other units raise ValueError.
    encoding, decimal, day_first
        As in `read_panel`.

    Returns
    -------
    DataFrame
        Returns in decimals, indexed by monthly Periods. −99.99 and −999 become NaN.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "factors.csv")
    ...     _ = path.write_text("A title\\n\\n,Mkt-RF,RF\\n195703,2.13,0.23\\n")
    ...     factors = read_factors(path)
    >>> print(f"{factors.loc['1957-03', 'Mkt-RF']:.4f}")
    0.0213
    """
    tables = [
        _read_file(Path(each).expanduser(), percent, encoding, decimal, day_first)
        for each in (path, *more)
    ]
    if not more:
        return tables[0]
    joined = pd.concat(tables, axis=1, sort=True)
    return joined.loc[:, ~joined.columns.map(name_key).duplicated()]


def _read_file(
    path: Path, percent: bool, encoding: str, decimal: str | None, day_first: bool | None
) -> pd.DataFrame:
    with open_bytes(path, encoding) as stream:
        content = stream.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise ValueError(f"{path} is over {MAX_BYTES >> 20} MB, the limit for a factor file.")
        text = content.decode(encoding).removeprefix("\ufeff")
    header, dates, rows = _monthly_block(path, text)
    named = [j for j, name in enumerate(header) if name and j != dates]
    width = max(named[-1], dates) + 1
    for line, cells in rows.items():
        if len(cells) < width or any(cells[width:]):
            raise ValueError(f"{path} has cells at line {line} that do not match its header.")
    lines = list(rows)
    months = month_numbers(
        [cells[dates] for cells in rows.values()], day_first, lambda i: f"{path}, line {lines[i]},"
    )
    index = as_periods(months)
    if index.has_duplicates:
        i = int(np.argmax(index.duplicated()))
        raise ValueError(
            f"{path} repeats {index[i]} at line {lines[i]}. It must have one row a month: "
            "take the monthly file, not the daily or weekly one."
        )
    decimal = decimal or decimal_mark(cells[j] for cells in rows.values() for j in named)
    # A column without a single number holds remarks.
    named = [j for j in named if any(could_be_number(cells[j]) for cells in rows.values())]
    names = [header[j] for j in named]
    if not names:
        raise ValueError(f"{path} has no column of numbers below a name.")
    if len(set(names)) < len(names):
        raise ValueError(f"{path} has two columns of one name; give each a name of its own.")

    values = np.array([[to_number(cells[j], decimal) for cells in rows.values()] for j in named]).T
    if values.dtype == object or np.isinf(values).any():
        for (i, k), value in np.ndenumerate(values):
            if value is None or math.isinf(value):
                place = f"Column {names[k]!r} of {path}, at line {lines[i]},"
                raise ValueError(f"{place} {not_a_number(rows[lines[i]][named[k]])}")
    values[np.isin(values, MISSING_CODES)] = np.nan
    _check_units(path, values[:, [name_key(name) != "rf" for name in names]], percent)
    return pd.DataFrame(values / (100 if percent else 1), index, names).sort_index()


def _monthly_block(path: Path, text: str) -> tuple[list[str], int, dict[int, list[str]]]:
    """The header, the column of dates, and the rows by line, up to the next title or a year."""
    for separator in SEPARATORS[:-1]:
        reader = csv.reader(io.StringIO(text, None), delimiter=separator, skipinitialspace=True)
        above: list[list[str]] = []
        rows: dict[int, list[str]] = {}
        dates = 0
        try:
            for cells in filter(any, ([cell.strip() for cell in row] for row in reader)):
                if rows and _MONTH.fullmatch(cells[min(dates, len(cells) - 1)]):
                    rows[reader.line_num] = cells
                    continue
                numeric = sum(could_be_number(cell) or is_date(cell) for cell in cells) > 1
                if not rows and not numeric:
                    above.append(cells)
                    continue
                if not rows:
                    dates = next((j for j, cell in enumerate(cells) if is_date(cell)), 0)
                cells += [""] * (dates + 1 - len(cells))
                if re.fullmatch(r"\d{4}", cells[dates]) or not (numeric or is_date(cells[dates])):
                    break
                rows[reader.line_num] = cells
        except csv.Error as error:
            raise ValueError(f"{path} cannot be read at line {reader.line_num}: {error}.") from None
        if rows and above:
            # Of the last two lines above, one may hold units or group names, which repeat.
            first = next(iter(rows.values()))
            fitting = [row for row in above[:-3:-1] if len(row) == len(above[-1])]
            header = max(fitting, key=lambda row: len(set(compress(row, first)) - {"", row[0]}))
            if any(header[:dates] + header[dates + 1 :]):
                return header, dates, rows
    raise ValueError(
        f"{path} has no monthly rows. A factor file has a header such as ',Mkt-RF,SMB', and below "
        "it rows that begin with their month, such as '195703,2.13,0.23'."
    )


def _check_units(path: Path, factors: np.ndarray, percent: bool) -> None:
    sizes = np.abs(factors[~np.isnan(factors)])
    if len(sizes) >= 12 and (np.median(sizes) > _TYPICAL_SIZE) != percent:
        raise ValueError(
            f"The factors in {path} have a median size of {np.median(sizes):.3g}, so they seem to "
            f"be in {'decimals' if percent else 'percent'}. Pass percent={not percent}."
        )
