"""A finished study: its scores, and the tables and figures made from them."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from infobottle.common.checks import whole_number
from infobottle.common.exceptions import UnavailableError
from infobottle.common.extras import require
from infobottle.common.public import public
from infobottle.common.text import listed
from infobottle.information.layerwise import LayerwiseInformation
from infobottle.pricing.data.dates import as_periods
from infobottle.pricing.data.panel import Panel
from infobottle.pricing.evaluation.paired import COLUMNS, paired_estimates, paired_test
from infobottle.pricing.evaluation.scores import NAMES, Estimates, Scores
from infobottle.pricing.models.base import Model
from infobottle.pricing.models.checks import check_panel
from infobottle.pricing.studies import formatting, kept_models
from infobottle.pricing.studies.formatting import HEADINGS
from infobottle.pricing.studies.monthly import Months, by_cell, ordinals_of
from infobottle.pricing.studies.schema import (
    Cell,
    FigureCells,
    Manifest,
    Record,
    all_cells,
    cell_label,
    estimator_of,
    fit_keys,
)
from infobottle.pricing.studies.store import TABLES, Store

if TYPE_CHECKING:
    from matplotlib.figure import Figure

#: The row of the predictive table for one forecast for all stocks, the mean of earlier returns.
NAIVE_ROW = "Historical mean"
#: The tables' paired errors are against this row, if the study has it; otherwise against the first.
_USUAL_RIVAL = "IPCA"


@public("infobottle.pricing")
@dataclass(frozen=True, eq=False, repr=False)
class Study:
    """The results of `study`. Printing it gives its tables.

    Attributes
    ----------
    settings : dict
        The data's fingerprint, the arguments, the estimator, the windows and each model's settings.
    fits : dict
        The record of each fit, by the keys that ``settings`` gives.
    """

    settings: Manifest
    fits: dict[str, Record]
    _kept: dict[str, kept_models.Kept] | None = None

    def __repr__(self) -> str:
        models, counts = self._axes
        return f"Study(models={models}, n_factors={counts})"

    def __str__(self) -> str:
        return self.report()

    def report(self, against: str | None = None) -> str:
        """Every table, as `to_text` gives it.

        Parameters
        ----------
        against : str, optional
            The row from which paired errors are taken: by default IPCA, or else the first.
        """
        return "\n".join(self.to_text(score, against) for score in self._tables.values())

    @property
    def _tables(self) -> dict[str, str]:
        """`TABLES`, without the value-weighted one if the panel had no market values."""
        by_value = "value_weighted_sharpe"
        has_values = self.scores[by_value].notna().any()
        return {name: score for name, score in TABLES.items() if score != by_value or has_values}

    @cached_property
    def scores(self) -> pd.DataFrame:
        """A row for each model and K: every score, its standard error, and ``unavailable``.

        That is the reason why the cell cannot exist, or empty. ``bottleneck`` is the median λ
        over refits, with 0 for none.
        """
        cells = self.settings["cells"]
        index = pd.MultiIndex.from_tuples(map(cell_label, cells), names=["model", "n_factors"])
        columns = [*HEADINGS, *(f"{name}_se" for name in (*NAMES, "naive_r2")), "n_months"]
        rows = [{} if self._reason(cell) else self._scores(cell) for cell in cells]
        scores = pd.DataFrame(rows, index, columns, dtype=float)
        return scores.assign(unavailable=[self._reason(cell) for cell in cells])

    @cached_property
    def months(self) -> pd.DataFrame:
        """`Model.evaluate`'s monthly sums and portfolio returns, by model, K and date."""
        return by_cell(self._cell_months, *self._axes)

    @property
    def _axes(self) -> tuple[list[str], list[int]]:
        """The rows and the columns of the tables."""
        return self.settings["arguments"]["models"], self.settings["arguments"]["n_factors"]

    @cached_property
    def _cell_months(self) -> dict[tuple[str, int], Months]:
        """Of each cell that has results."""
        cells = self.settings["cells"]
        return {cell_label(cell): self._months(cell) for cell in cells if not self._reason(cell)}

    @cached_property
    def _estimates(self) -> dict[tuple[str, int], Estimates]:
        return {
            label: paired_estimates(months.columns, months.months_per_period)
            for label, months in self._cell_months.items()
        }

    @property
    def versions(self) -> dict[str, list[str]]:
        """The versions of Python and of each package that made any of the fits."""
        found: dict[str, set[str]] = {}
        for record in self.fits.values():
            for name, version in record["versions"].items():
                found.setdefault(name, set()).add(version)
        return {name: sorted(versions) for name, versions in found.items()}

    def table(self, score: str = "total_r2") -> pd.DataFrame:
        """One score as models by K. R² is a fraction, and NaN marks a cell without a result.

        Parameters
        ----------
        score : str
            A column of `scores`, such as ``"held_out_r2"`` or ``"held_out_r2_se"``.
        """
        if score not in self.scores:
            raise ValueError(f"score is {score!r}; choose from {listed(list(self.scores), 20)}.")
        models, counts = self._axes
        rows, columns = pd.Index(models, name="model"), pd.Index(np.array(counts), name="n_factors")
        return pd.DataFrame(self._grid(score), rows, columns, copy=True)

    def compare(self, against: str) -> pd.DataFrame:
        """Each cell's scores less those of one row at the same K, as `compare` gives them.

        Parameters
        ----------
        against : str
            A row of the tables.

        Returns
        -------
        DataFrame
            ``difference``, ``standard_error`` and ``p_value``, by model, K and score. They are NaN
            where either cell has no result.

        Examples
        --------
        >>> from infobottle.pricing import simulate, study
        >>> panel = simulate("linear", n_characteristics=5)
        >>> result = study(panel, models=["PCA", "IPCA"], n_factors=3, figures=False)
        >>> bool(result.compare("IPCA").loc[("PCA", 3, "total_r2"), "difference"] < 0)
        True
        """
        models, counts = self._axes
        levels: list[Sequence[Any]] = [models, counts, NAMES]
        # With its levels in the study's own order, pandas counts the index as sorted.
        codes = np.indices([len(level) for level in levels]).reshape(len(levels), -1)
        index = pd.MultiIndex(levels, codes, names=["model", "n_factors", "score"])
        return pd.DataFrame(self._paired(against).reshape(len(index), -1), index, list(COLUMNS))

    def _paired(self, against: str) -> NDArray[np.float64]:
        """The numbers of `compare`, (models, K, scores, columns)."""
        models, counts = self._axes
        if against not in models:
            raise ValueError(f"against is {against!r}; choose from {listed(models, 20)}.")
        found = self._estimates
        table = np.full((len(models), len(counts), len(NAMES), len(COLUMNS)), np.nan)
        for (name, k), own in found.items():
            if (against, k) in found:
                table[models.index(name), counts.index(k)] = paired_test(own, found[against, k])
        return table

    def to_text(self, score: str = "total_r2", against: str | None = None) -> str:
        """A table for the terminal, with R² in percent and a note on each empty cell.

        Under each score stand its standard error, and the paired one of its difference from a row.

        Parameters
        ----------
        score : str
            A field of `Scores`, such as ``"held_out_r2"``, or ``"bottleneck"`` for λ.
        against : str, optional
            The row from which paired errors are taken: by default IPCA, or else the first.
        """
        return formatting.as_text(self._sheet(score, against))

    def to_latex(self, score: str = "total_r2", against: str | None = None) -> str:
        """The table of `to_text` in LaTeX, which needs the booktabs package.

        Parameters
        ----------
        score : str
            A field of `Scores`, such as ``"held_out_r2"``, or ``"bottleneck"`` for λ.
        against : str, optional
            The row from which paired errors are taken: by default IPCA, or else the first.
        """
        return formatting.as_latex(self._sheet(score, against))

    def model(self, name: str, n_factors: int, window: int = -1, *, device: str = "cpu") -> Model:
        """A cell's fitted model, from a study that was run with ``keep_models=True``.

        Parameters
        ----------
        name : str
            The row of the tables.
        n_factors : int
            Its column.
        window : int
            With refits, which one: a position in ``settings["windows"]``. By default, the last.
        device : str
            Where a network that is read from the study's folder will run.

        Examples
        --------
        >>> from infobottle.pricing import simulate, study
        >>> panel = simulate(n_characteristics=5)
        >>> result = study(panel, models="IPCA", n_factors=3, figures=False, keep_models=True)
        >>> result.model("IPCA", 3)
        IPCA(n_factors=3)
        """
        cells = {cell_label(cell): cell for cell in self.settings["cells"]}
        if (cell := cells.get((name, n_factors))) is None:
            raise ValueError(f"There is no {name!r} with n_factors={n_factors!r} in {self!r}.")
        if reason := self._reason(cell):
            raise UnavailableError(reason)
        n_windows = len(cell["fits"])
        key = cell["fits"][whole_number("window", window, -n_windows, n_windows - 1)]
        if not self._kept or key not in self._kept:
            raise ValueError(
                f"The model of {name!r} with n_factors={n_factors} was not kept; run the study "
                "again with keep_models=True."
            )
        return kept_models.opened(self._kept[key], device)

    def forecasts(self, name: str, n_factors: int, panel: Panel) -> pd.DataFrame:
        """`Model.predict` on the test months, each by the refit that was in use then.

        Parameters
        ----------
        name : str
            The row of the tables, from a study that was run with ``keep_models=True``.
        n_factors : int
            Its column.
        panel : Panel
            The study's own, or a longer one: the last refit serves the months after the study.
            Months before the first test month are left out.
        """
        windows, months = self.settings["windows"], check_panel("panel", panel).months
        last_fitted = [pd.Period(window["validation"], "M").ordinal for window in windows]
        edges = [*months.asi8.searchsorted(last_fitted, "right").tolist(), len(months)]
        if edges[0] == len(months):
            raise ValueError(
                f"panel ends in {months[-1]}, and the study's test months follow "
                f"{windows[0]['validation']}; pass later months."
            )
        # Months that lack between a fit and its forecasts are the data's own gap, unless the panel
        # starts there. Only then should predict warn of them, which in_sample=True prevents.
        parts = [
            self.model(name, n_factors, window).predict(panel[start:stop], in_sample=start > 0)
            for window, (start, stop) in enumerate(pairwise(edges))
            if start < stop
        ]
        return pd.concat(parts, ignore_index=True)

    def information(self, part: str = "test") -> LayerwiseInformation:
        """The numbers behind Figure 1.

        Parameters
        ----------
        part : {"test", "validation"}
            Which months.
        """
        if part not in ("validation", "test"):
            raise ValueError(f'part is {part!r}; it must be "validation" or "test".')
        cell = self._figures["information"]
        if reason := self._reason(cell):
            raise UnavailableError(reason)
        stored = self.fits[cell["fits"][0]]["information"][part]
        depth = len(cell["settings"]["hidden"])
        return LayerwiseInformation(
            values=np.array(stored["values"]),
            null=np.array(stored["null"]),
            live_units=np.array(stored["live_units"]),
            groups=as_periods(ordinals_of(stored["dates"])).to_numpy(),
            names=("z", *map(str, range(1, depth + 1)), "β"),
            method=estimator_of(self.settings),
        )

    def figure1(self) -> "Figure":
        """What each layer of a deep autoencoder says about returns, month by month."""
        cell = self._figures["information"]
        reason = self._reason(cell)
        parts = {part: reason or self.information(part) for part in ("validation", "test")}
        penalty = self.fits[cell["fits"][0]].get("bottleneck")
        chosen = f"λ = {penalty:.2g}" if penalty else "no bottleneck chosen"
        setting = f"K = {cell['n_factors']}" + ("" if reason else f", {chosen}")
        return drawing().information_figure(parts, setting)

    def figure2(self) -> "Figure":
        """Cumulative tangency returns at three depths, without and with the bottleneck."""
        last = pd.Period(self.settings["windows"][-1]["test"], "M")
        shown = slice(last - self._figures["n_months"] + 1, last)
        cells = self._figures["returns"]
        results = {
            (cell["bottleneck"], cell["depth"]): self._reason(cell)
            or self._months(cell).to_frame()[shown]
            for cell in cells
        }
        return drawing().returns_figure(results, f"K = {cells[0]['n_factors']}")

    @property
    def _figures(self) -> FigureCells:
        if self.settings["figures"] is None:
            raise ValueError("This study has no figures; run it with figures=True.")
        return self.settings["figures"]

    def _reason(self, cell: Cell) -> str:
        """Why the cell has no result, or empty if it has one."""
        of_fits = (self.fits[key].get("unavailable") for key in cell["fits"])
        return cell.get("unavailable") or next(filter(None, of_fits), "")

    def _months(self, cell: Cell) -> Months:
        return Months.joined([Months.of_fit(self.fits[key]) for key in cell["fits"]])

    def _grid(self, score: str) -> NDArray[Any]:
        return self.scores[score].to_numpy().reshape(len(self._axes[0]), -1)

    def _scores(self, cell: Cell) -> dict[str, Any]:
        months = self._cell_months[cell_label(cell)]
        scores = Scores.from_columns(months.columns, months.months_per_period)
        errors = {f"{name}_se": error for name, error in scores.standard_errors.items()}
        penalties = [self.fits[key]["bottleneck"] or 0 for key in cell["fits"]]
        return vars(scores) | errors | {"bottleneck": np.median(penalties)}

    def _sheet(self, score: str, against: str | None = None) -> formatting.Sheet:
        if score not in HEADINGS:
            raise ValueError(f"score is {score!r}; choose from {listed(list(HEADINGS))}.")
        windows = self.settings["windows"]
        first = pd.Period(windows[0]["validation"], "M") + 1
        period = f"{first} to {windows[-1]['test']}"
        if len(windows) > 1:
            period += ", refitted yearly"
        models, counts = self._axes
        values, reasons = self._grid(score), self._grid("unavailable")
        sheet = formatting.sheet(score, models, counts, values, reasons, period)
        if score not in NAMES:
            return sheet
        if against is None:
            against = _USUAL_RIVAL if _USUAL_RIVAL in models else models[0]
        paired = self._paired(against)[:, :, NAMES.index(score), COLUMNS.index("standard_error")]
        paired[models.index(against)] = np.nan
        errors = {
            name: [formatting.error_text(score, *pair) for pair in zip(own, row, strict=True)]
            for name, own, row in zip(models, self._grid(f"{score}_se"), paired, strict=True)
        }
        legend = "Standard errors are in parentheses."
        if len(models) > 1:
            legend += f" Those in brackets are of the difference from {against}, paired by month."
        sheet = replace(sheet, errors=errors, legend=legend)
        return self._with_naive_row(sheet) if score == "predictive_r2" else sheet

    def _with_naive_row(self, sheet: formatting.Sheet) -> formatting.Sheet:
        """Every fit has the same naive forecast, so any that recorded it will do."""
        recorded = self.scores[["naive_r2", "naive_r2_se"]].dropna(subset="naive_r2")
        if recorded.empty or NAIVE_ROW in sheet.rows:
            return sheet
        (value, error), n_columns = recorded.iloc[0].tolist(), len(sheet.counts)
        _, scale, _ = HEADINGS["naive_r2"]
        rows = sheet.rows | {NAIVE_ROW: [scale * value] * n_columns}
        errors = sheet.errors | {NAIVE_ROW: [formatting.error_text("naive_r2", error)] * n_columns}
        return replace(sheet, rows=rows, errors=errors)


def drawing() -> Any:
    """The module `figures`, which needs matplotlib."""
    require("matplotlib", "plot")
    from infobottle.pricing.studies import figures

    return figures


def load_study(folder: str | os.PathLike) -> Study:
    """Open the folder of a finished study. The panel is not needed.

    Parameters
    ----------
    folder : path
        The ``out`` of `study`.

    Examples
    --------
    >>> import tempfile
    >>> from infobottle.pricing import simulate, study
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = study(simulate(), models=["IPCA"], n_factors=3, figures=False, out=folder)
    ...     load_study(folder)
    Study(models=['IPCA'], n_factors=[3])
    """
    store = Store.open(folder)
    records, keys = store.records(), fit_keys(all_cells(store.manifest))
    if lacking := len(keys - set(records)):
        raise ValueError(
            f"{store.folder} lacks {lacking} of its {len(keys)} fits. Run the study again, with "
            "the same data, settings and folder, to finish it."
        )
    records = {key: record for key, record in records.items() if key in keys}
    return Study(store.manifest, records, kept_models.stored_models(store.folder))
