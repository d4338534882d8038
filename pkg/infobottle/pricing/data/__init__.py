"""Panels of stocks in memory.

`panel` defines them, `simulation` draws one, `ranks` ranks their characteristics and `report` says
what a reader kept. `cells`, `dates`, `assets` and `column_names` say what a user's text means.
"""
