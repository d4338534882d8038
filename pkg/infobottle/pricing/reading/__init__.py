"""Panels and factors from researchers' files, through `read_panel` and `read_factors`.

`sources` opens a path or a frame as the `Table` of `raw_table`: text by way of `files`, `header`,
`csv_blocks` and `csv_file`, and the rest by way of `parquet`, `arrow` and `binary_files`.
`columns`, `keys`, `periods`, `returns`, `characteristics` and `known_columns` say what its columns
mean, and `leaks` refuses look-ahead. Factors and `risk_free` rates come through `monthly_table` and
`factor_text`.
"""
