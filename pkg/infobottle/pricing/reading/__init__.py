"""Panels and factors from researchers' files.

`files`, `layout` and `delimited` find the table in a text file, and `sources` opens any path or
frame as a `Table` of raw columns. `values`, `dates`, `keys`, `returns` and `rates` say what their
cells mean; `panels` lines the rows up in time, and `leaks` refuses look-ahead.
"""
