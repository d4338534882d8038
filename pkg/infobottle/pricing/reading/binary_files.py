"""Stata, SAS, Feather and Excel files, each through one call of pandas."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from infobottle.common.extras import require
from infobottle.common.text import listed
from infobottle.pricing.data.cells import could_be_number
from infobottle.pricing.reading.header import HEAD_LINES

#: By suffix, each format's name, and the call that reads it. Stata's labels would hide numbers.
FRAME_FORMATS: dict[str, tuple[str, Callable[[Path], pd.DataFrame]]] = {
    ".dta": ("Stata", partial(pd.read_stata, convert_categoricals=False)),
    ".sas7bdat": ("SAS", partial(pd.read_sas, format="sas7bdat", encoding="infer")),
    ".xpt": ("SAS transport", partial(pd.read_sas, format="xport", encoding="latin-1")),
    **dict.fromkeys((".feather", ".ftr", ".arrow", ".ipc"), ("Feather", pd.read_feather)),
}
#: The package by which pandas reads each kind of workbook.
EXCEL_READERS = {".xlsx": "openpyxl", ".xlsm": "openpyxl", ".xls": "xlrd"}
#: A sheet with numbers in fewer rows than this holds notes.
_LEAST_ROWS = 3


def read_frame(path: Path) -> pd.DataFrame:
    name, read = FRAME_FORMATS[path.suffix.lower()]
    return _attempt(read, path, name)


def is_workbook(path: Path) -> bool:
    return path.suffix.lower() in EXCEL_READERS


def workbook_as_csv(path: Path) -> str:
    """The workbook's one sheet of data, with a line for each row.

    A sheet has titles, blank rows and numbers kept as text, just as a CSV file does. pandas reads
    an error such as #N/A or #DIV/0! as a missing value.
    """
    require(EXCEL_READERS[path.suffix.lower()], "pricing")
    options = {"sheet_name": None, "header": None, "dtype": object, "na_filter": False}
    sheets = _attempt(partial(pd.read_excel, **options), path, "Excel")
    tables = [name for name, sheet in sheets.items() if _holds_data(sheet)]
    if len(tables) > 1:
        raise ValueError(
            f"{path} has tables on the sheets {listed(tables)}. Save the one that you want by "
            "itself, or pass the frame from pandas.read_excel."
        )
    sheet = sheets[tables[0]] if tables else max(sheets.values(), key=lambda sheet: sheet.size)
    return str(sheet.to_csv(header=False, index=False))


def _holds_data(sheet: pd.DataFrame) -> bool:
    rows = sheet.head(HEAD_LINES).itertuples(index=False)
    with_numbers = (any(could_be_number(str(cell)) for cell in row) for row in rows)
    return sum(with_numbers) >= _LEAST_ROWS


def _attempt(read: Callable[[Path], Any], path: Path, name: str) -> Any:
    path.stat()  # A missing file raises its usual error.
    try:
        return read(path)
    except (MemoryError, ImportError, PermissionError):
        raise
    except Exception as error:  # A damaged file makes these readers raise errors of any type.
        raise ValueError(f"{path} cannot be read as {name}: {error}") from None
