"""`study`: plan the fits, do those not yet stored, and write the results."""

import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, nullcontext
from dataclasses import replace

import numpy as np
import pandas as pd

from infobottle.common.checks import whole_number
from infobottle.common.extras import require
from infobottle.pricing.data.panel import Cut, Panel
from infobottle.pricing.models.checks import check_panel
from infobottle.pricing.models.penalty import Bottleneck, check_bottleneck
from infobottle.pricing.reading.read_factors import read_factors
from infobottle.pricing.studies import catalogue, growth, kept_models, plan
from infobottle.pricing.studies.fingerprint import fingerprint
from infobottle.pricing.studies.output import write_results
from infobottle.pricing.studies.request import Request
from infobottle.pricing.studies.results import Study
from infobottle.pricing.studies.revisions import outdated
from infobottle.pricing.studies.schema import (
    Record,
    all_cells,
    cell_label,
    estimator_of,
    fit_keys,
)
from infobottle.pricing.studies.store import Store, as_stored
from infobottle.pricing.studies.workers import run_jobs


def study(
    panel: Panel,
    train_end: Cut | None = None,
    validation_end: Cut | None = None,
    *,
    models: Sequence[str] | Mapping[str, str | catalogue.Maker] = catalogue.MODELS,
    n_factors: int | Sequence[int] = (1, 3, 6, 12, 24),
    factors: pd.DataFrame | str | os.PathLike | Sequence[str | os.PathLike] | None = None,
    refit: bool = False,
    bottleneck: Bottleneck = "auto",
    n_seeds: int = 10,
    seed: int = 0,
    max_epochs: int = 100,
    device: str = "cpu",
    figures: bool = True,
    figure_factors: int = 6,
    figure_months: int = 60,
    out: str | os.PathLike | None = None,
    keep_models: bool = False,
    n_jobs: int | None = None,
    progress: Callable[[int, int], object] | None = None,
) -> Study:
    """Fit every model at every number of factors, and score them out of sample.

    Parameters
    ----------
    panel : Panel
        All the months, from training to testing.
    train_end, validation_end : str, Period or int, optional
        The last training and validation months, as in `Panel.split`. By default, equal thirds.
    models : sequence of str, or dict
        Of ``"FF"``, ``"InstrumentedFF"``, ``"PCA"``, ``"IPCA"``, ``"CA0"`` to ``"CA3"`` and
        ``"NeuralIPCA"``; all but the first three also with ``"+IB"``. A dict maps a row's name to
        one of these, or to a function from K to an unfitted model.
    n_factors : int or sequence of int
        The tables' columns, K.
    factors : DataFrame, path or sequence of paths, optional
        Observed factors for both FF rows, as `read_factors` gives or reads them.
    refit : bool
        Refit every twelve test months, with training expanding and validation rolling.
    bottleneck : float or "auto"
        λ for the ``"+IB"`` models.
    n_seeds : int
        Networks averaged in each model.
    seed : int
        Sets the random numbers of every network.
    max_epochs : int
        The most that a network trains.
    device : str
        Where networks train: ``"cpu"``, ``"cuda"`` or ``"cuda:N"``.
    figures : bool
        Also fit the deep autoencoders of Figures 1 and 2.
    figure_factors : int
        Their K.
    figure_months : int
        How many of the last test months they show.
    out : path, optional
        A folder for each finished fit, the tables and the figures. The same call continues an
        interrupted study there, and other models or K are added to it. Other data, or settings
        that would change its results, raise ValueError, as does a folder in which a study is
        running.
    keep_models : bool
        Keep the tables' fitted models, in ``out`` if given, for `Study.model` and
        `Study.forecasts`. Stored fits whose models were not kept are done again.
    n_jobs : int, optional
        Fits at a time, as in joblib. Within ``joblib.parallel_config("dask")`` or ``"ray"``,
        they run on that cluster.
    progress : callable, optional
        Called as ``progress(finished, total)`` at the start and after each fit.

    Returns
    -------
    Study
        All that ``out`` holds, which may be more than this call named.

    Examples
    --------
    >>> from infobottle.pricing import simulate
    >>> panel = simulate("linear", n_characteristics=5)
    >>> result = study(panel, models=["PCA", "IPCA"], n_factors=[1, 3], figures=False)
    >>> table = result.table("total_r2")
    >>> bool(table.loc["IPCA", 3] > table.loc["PCA", 3])
    True
    """
    check_panel("panel", panel)
    counts = sorted({whole_number("n_factors", k) for k in np.ravel(n_factors).tolist()})
    if not counts:
        raise ValueError("n_factors is empty; give at least one number of factors.")
    if (bottleneck := check_bottleneck(bottleneck)) is None:
        raise ValueError('bottleneck is None; give λ or "auto". Rows without "+IB" have none.')
    if refit not in (False, True):
        raise ValueError(f"refit is {refit!r}; it must be True, for yearly refits, or False.")
    if isinstance(factors, str | os.PathLike):
        factors = [factors]
    if isinstance(factors, Sequence):
        factors = read_factors(*factors) if factors else None
    if figures and out is not None:
        require("matplotlib", "plot")
    windows = plan.windows(panel, train_end, validation_end, refit)
    request = Request(
        data=fingerprint(panel),
        windows=windows,
        refit=bool(refit),
        models=models,
        counts=counts,
        factors=factors,
        bottleneck=bottleneck,
        network={
            "n_seeds": whole_number("n_seeds", n_seeds),
            "seed": whole_number("seed", seed, minimum=0),
            "max_epochs": whole_number("max_epochs", max_epochs),
            "device": str(device),
        },
        figures=bool(figures),
        figure_factors=whole_number("figure_factors", figure_factors),
        figure_months=whole_number("figure_months", figure_months, maximum=10_000),
    )
    manifest, needed = request.planned
    needed.check_factors(panel)
    report = progress or (lambda finished, total: None)

    with nullcontext() if out is None else Store.claim(out, manifest) as store:
        records: dict[str, Record] = {}
        kept: dict[str, kept_models.Kept] = {}
        if store:
            request = request.joining(store.manifest)
            records = _take_up(store, request, panel, keep_models)
            manifest, kept = store.manifest, kept_models.stored_models(store.folder)
        asked, needed = request.planned
        wanted = fit_keys(all_cells(manifest))
        keeping = fit_keys(asked["cells"]) if keep_models else set()
        pending = [
            replace(job, keep_model=job.key in keeping)
            for job in needed.longest_first()
            if job.key in wanted and job.key not in records
        ]
        report(len(records), len(wanted))
        with closing(run_jobs(pending, panel, estimator_of(manifest), n_jobs)) as finished:
            for record, model in finished:
                key, record = record["key"], as_stored(record)
                if model is not None:
                    kept[key] = kept_models.keep(model, key, store.folder if store else None)
                if store:
                    store.add(record)
                records[key] = record
                report(len(records), len(wanted))
        result = Study(manifest, records, kept)
        if store:
            write_results(result, store.folder)
    return result


def _take_up(store: Store, request: Request, panel: Panel, keep_models: bool) -> dict[str, Record]:
    """Join the request to the folder's study. Gives the stored fits that need not be done again."""
    records, stored, asked = store.records(), store.manifest, request.planned[0]
    labels = set(map(cell_label, asked["cells"])) if keep_models else set()
    without_model = {
        key
        for key in fit_keys([cell for cell in stored["cells"] if cell_label(cell) in labels])
        if "months" in records.get(key, {})
        and not kept_models.is_whole(kept_models.path_of(store.folder, key))
    }
    try:
        growth.check_compatible(stored, asked, records, request.cell)
    except growth.Conflict as conflict:
        raise ValueError(
            f"{store.folder} holds a study of {conflict}. Nothing was changed. Choose another "
            "folder, or repeat that study's data and settings to continue it."
        ) from None
    keys = outdated(records, stored, panel)
    manifest = growth.joined(stored, asked, set(records) - keys, without_model)
    if keys:
        old = store.set_aside(keys)
        warnings.warn(
            f"{len(keys)} fits in {store.folder} come from another release, whose results may "
            "differ from this one's. Those that this call asks for are done again; the old study "
            f"is kept in {old.name}/.",
            stacklevel=3,
        )
    store.grow(manifest)
    usable = fit_keys(all_cells(manifest)) - keys - (without_model & fit_keys(asked["cells"]))
    return {key: record for key, record in records.items() if key in usable}
