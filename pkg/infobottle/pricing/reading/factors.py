"""Factor returns from the files of Kenneth French's data library."""

import csv
import io
import os
import re
from pathlib import Path

import numpy as np
import pandas as pd

from infobottle.pricing._names import name_key
from infobottle.pricing.reading.dates import as_periods, date_fields, month_numbers
from infobottle.pricing.reading.files import SEPARATORS, open_bytes
from infobottle.pricing.reading.values import decimal_mark, not_a_number, to_number

#: French's largest monthly files take 5 MB.
MAX_BYTES = 64 << 20
MISSING_CODES = (-99.99, -999.0)
#: Factors move by some 2% a month, so a typical size is near 2 in percent and 0.02 in decimals.
_TYPICAL_SIZE = 0.2

Rows = list[tuple[int, list[str]]]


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
    header, rows = _monthly_block(path, text)
    decimal = decimal or decimal_mark(cell for _, cells in rows for cell in cells[1:])
    months = month_numbers(
        [cells[0] for _, cells in rows], day_first, lambda i: f"{path}, at line {rows[i][0]},"
    )
    index = as_periods(months)
    if index.has_duplicates:
        i = int(np.argmax(index.duplicated()))
        raise ValueError(
            f"{path} repeats {index[i]} at line {rows[i][0]}. It must have one row a month: "
            "take the monthly file, not the daily or weekly one."
        )
    names = [name for name in header[1:] if name]
    if len(set(names)) < len(names):
        raise ValueError(f"{path} has two columns of one name; give each a name of its own.")
    values = np.array([_row_values(path, header, *row, decimal) for row in rows])
    values[np.isin(values, MISSING_CODES)] = np.nan
    _check_units(path, values[:, [name_key(name) != "rf" for name in names]], percent)
    return pd.DataFrame(values / (100 if percent else 1), index, names).sort_index()


def _monthly_block(path: Path, text: str) -> tuple[list[str], Rows]:
    """The header, and the numbered rows from the first dated one up to the next title."""
    for separator in SEPARATORS[:-1]:
        reader = csv.reader(io.StringIO(text, None), delimiter=separator, skipinitialspace=True)
        header: list[str] = []
        rows: Rows = []
        try:
            for cells in reader:
                cells = [cell.strip() for cell in cells]
                if not any(cells):
                    continue
                has_values = any(to_number(c, m) is not None for c in cells[1:] if c for m in ".,")
                annual = re.fullmatch(r"\d{4}", cells[0])
                if rows and (annual or not (has_values or date_fields(cells[0]))):
                    break
                if rows or (has_values and cells[0][-2:].isdigit() and any(header[1:])):
                    rows.append((reader.line_num, cells))
                else:
                    header = cells
        except csv.Error as error:
            raise ValueError(f"{path} cannot be read at line {reader.line_num}: {error}.") from None
        if rows:
            return header, rows
    raise ValueError(
        f"{path} has no monthly rows. A factor file has a header such as ',Mkt-RF,SMB', and below "
        "it rows that begin with their month, such as '195703,2.13,0.23'."
    )


def _row_values(
    path: Path, header: list[str], line: int, cells: list[str], decimal: str | None
) -> list[float]:
    named = [j for j, name in enumerate(header) if j and name]
    if len(cells) <= named[-1] or sum(map(bool, cells[1:])) > sum(bool(cells[j]) for j in named):
        raise ValueError(f"{path} has cells at line {line} that do not match its header; mend it.")
    values = []
    for j in named:
        value = to_number(cells[j], decimal)
        if value is None or abs(value) == np.inf:
            place = f"Column {header[j]!r} of {path}, at line {line},"
            raise ValueError(f"{place} {not_a_number(cells[j])}")
        values.append(value)
    return values


def _check_units(path: Path, factors: np.ndarray, percent: bool) -> None:
    sizes = np.abs(factors[~np.isnan(factors)])
    if len(sizes) >= 12 and (np.median(sizes) > _TYPICAL_SIZE) != percent:
        raise ValueError(
            f"The factors in {path} have a median size of {np.median(sizes):.3g}, so they seem to "
            f"be in {'decimals' if percent else 'percent'}. Pass percent={not percent}."
        )
