"""The paper's whole study: every model by every number of factors, as tables and figures.

`run` leads. `plan` lists the fits of the models that `catalogue` names, `jobs` does one, `workers`
spreads them, and `store` keeps them in the forms of `schema`, with the panel's `fingerprint`.
`growth` joins a new request to the study in a folder, of which `revisions` says what may stay, and
`kept_models` holds the fitted models. `results` is built from the stored form alone, so a
resumed study equals an uninterrupted one; it shows them through `formatting` and `figures`.
"""
