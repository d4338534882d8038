"""Panels and factors from researchers' files.

`sources` opens a path or a frame as a `Table` of raw columns; `values`, `dates` and `assets` say
what their cells mean; `panels` lines the rows up in time, and `guards` refuses what would mislead.
"""

from infobottle.pricing.reading.factors import read_factors
from infobottle.pricing.reading.panels import read_panel

__all__ = ["read_factors", "read_panel"]
