"""Panels and factors from researchers' files, through `read_panel` and `read_factors`.

`sources` opens a path or a frame as the `Table` of `raw_table`: text by way of `files`, `header`
and `csv_file`, and Parquet by way of `arrow`. `columns`, `keys`, `returns` and `risk_free` say what
its columns mean, and `leaks` refuses look-ahead.
"""
