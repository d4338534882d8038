"""The paper's whole study: every model by every number of factors, as tables and figures.

`plan` lists the fits, `jobs` does one, `workers` spreads them and `store` keeps them. A `Study`
is built from the stored form alone, so a resumed or reopened study equals an uninterrupted one.
"""
