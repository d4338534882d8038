"""A finished study: its scores, and the tables and figures made from them."""

import io
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from infobottle.common.exceptions import UnavailableError
from infobottle.common.extras import require
from infobottle.common.public import public
from infobottle.common.text import listed
from infobottle.information.layerwise import LayerwiseInformation
from infobottle.pricing.data.dates import as_periods
from infobottle.pricing.evaluation.scores import NAMES, Scores
from infobottle.pricing.studies import formatting
from infobottle.pricing.studies.formatting import HEADINGS
from infobottle.pricing.studies.schema import Cell, FigureCells, Manifest, Record, estimator_of
from infobottle.pricing.studies.store import TABLES, Store, write, write_json

if TYPE_CHECKING:
    from matplotlib.figure import Figure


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

    def __repr__(self) -> str:
        models, counts = (self.settings["arguments"][name] for name in ("models", "n_factors"))
        return f"Study(models={models}, n_factors={counts})"

    def __str__(self) -> str:
        return "\n".join(map(self.to_text, TABLES.values()))

    @cached_property
    def scores(self) -> pd.DataFrame:
        """A row for each model and K: every score, its standard error, and ``unavailable``.

        That is the reason why the cell cannot exist, or empty. ``bottleneck`` is the median λ
        over refits, with 0 for none.
        """
        cells = self.settings["cells"]
        index = pd.MultiIndex.from_tuples(map(_label, cells), names=["model", "n_factors"])
        columns = [*HEADINGS, *(f"{name}_se" for name in NAMES), "n_months"]
        rows = [{} if self._reason(cell) else self._scores(cell) for cell in cells]
        scores = pd.DataFrame(rows, index, columns, dtype=float)
        return scores.assign(unavailable=[self._reason(cell) for cell in cells])

    @cached_property
    def months(self) -> pd.DataFrame:
        """`Model.evaluate`'s monthly sums and portfolio returns, by model, K and date."""
        cells = self.settings["cells"]
        frames = {_label(cell): self._months(cell) for cell in cells if not self._reason(cell)}
        if not frames:
            return pd.DataFrame()
        # With its levels in the study's own order, pandas counts the index as sorted.
        levels = [self.settings["arguments"][name] for name in ("models", "n_factors")]
        return pd.concat(frames, levels=levels, names=["model", "n_factors", "date"])

    @property
    def versions(self) -> dict[str, list[str]]:
        """The versions of Python and of each package that made any of the fits."""
        found: dict[str, set[str]] = {}
        for record in self.fits.values():
            for name, version in record["versions"].items():
                found.setdefault(name, set()).add(version)
        return {name: sorted(versions) for name, versions in found.items()}

    def table(self, score: str = "total_r2") -> pd.DataFrame:
        """A column of `scores` as models by K. R² is a fraction; NaN marks a cell without one."""
        if score not in self.scores:
            raise ValueError(f"score is {score!r}; choose from {listed(list(self.scores), 20)}.")
        arguments = self.settings["arguments"]
        return pd.DataFrame(
            self._grid(score),
            pd.Index(arguments["models"], name="model"),
            pd.Index(np.array(arguments["n_factors"]), name="n_factors"),
            copy=True,
        )

    def to_text(self, score: str = "total_r2") -> str:
        """A table for the terminal, with R² in percent and a note on each empty cell."""
        return formatting.as_text(self._sheet(score))

    def to_latex(self, score: str = "total_r2") -> str:
        """The same as a LaTeX table, which needs the booktabs package."""
        return formatting.as_latex(self._sheet(score))

    def information(self, part: str = "test") -> LayerwiseInformation:
        """The numbers behind Figure 1, for ``"validation"`` or ``"test"`` months."""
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
            groups=_periods(stored["dates"]).to_numpy(),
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
        return _drawing().information_figure(parts, setting)

    def figure2(self) -> "Figure":
        """Cumulative tangency returns at three depths, without and with the bottleneck."""
        last = pd.Period(self.settings["windows"][-1]["test"], "M")
        shown = slice(last - self._figures["n_months"] + 1, last)
        return _drawing().returns_figure(
            {
                (cell["bottleneck"], cell["depth"]): self._reason(cell) or self._months(cell)[shown]
                for cell in self._figures["returns"]
            },
            f"K = {self._figures['returns'][0]['n_factors']}",
        )

    @property
    def _figures(self) -> FigureCells:
        if self.settings["figures"] is None:
            raise ValueError("This study has no figures; run it with figures=True.")
        return self.settings["figures"]

    def _reason(self, cell: Cell) -> str:
        """Why the cell has no result, or empty if it has one."""
        of_fits = (self.fits[key].get("unavailable") for key in cell["fits"])
        return cell.get("unavailable") or next(filter(None, of_fits), "")

    def _months(self, cell: Cell) -> pd.DataFrame:
        fits = [self.fits[key] for key in cell["fits"]]
        return pd.concat(pd.DataFrame(f["months"], _periods(f["dates"]), dtype=float) for f in fits)

    def _grid(self, score: str) -> NDArray[Any]:
        return self.scores[score].to_numpy().reshape(len(self.settings["arguments"]["models"]), -1)

    def _scores(self, cell: Cell) -> dict[str, Any]:
        scores = Scores.from_months(self._months(cell))
        errors = {f"{name}_se": error for name, error in scores.standard_errors.items()}
        penalties = [self.fits[key]["bottleneck"] or 0 for key in cell["fits"]]
        return vars(scores) | errors | {"bottleneck": np.median(penalties)}

    def _sheet(self, score: str) -> formatting.Sheet:
        if score not in HEADINGS:
            raise ValueError(f"score is {score!r}; choose from {listed(list(HEADINGS))}.")
        windows = self.settings["windows"]
        first = pd.Period(windows[0]["validation"], "M") + 1
        period = f"{first} to {windows[-1]['test']}"
        if len(windows) > 1:
            period += ", refitted yearly"
        models, counts = (self.settings["arguments"][name] for name in ("models", "n_factors"))
        return formatting.sheet(
            score, models, counts, self._grid(score), self._grid("unavailable"), period
        )

    def _write(self, folder: Path) -> None:
        texts = {"scores.csv": formatting.frame_as_csv(self.scores)}
        texts["months.csv"] = formatting.frame_as_csv(self.months)
        for name, score in TABLES.items():
            sheet = self._sheet(score)
            texts[f"{name}.csv"] = formatting.as_csv(sheet)
            texts[f"{name}.tex"] = formatting.as_latex(sheet)
        for name, text in texts.items():
            write(folder / name, text.encode())
        write_json(folder / "versions.json", self.versions)
        if self.settings["figures"] is not None:
            for number, figure in enumerate((self.figure1(), self.figure2()), 1):
                for kind in ("pdf", "png"):
                    content = io.BytesIO()
                    _drawing().save(figure, content, kind)
                    write(folder / f"figure{number}.{kind}", content.getvalue())


def _label(cell: Cell) -> tuple[str, int]:
    return cell["model"], cell["n_factors"]


def _periods(dates: list[str]) -> pd.PeriodIndex:
    return as_periods(np.array(dates, "datetime64[M]").astype(np.int64))


def _drawing() -> Any:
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
    cells, records = list(store.manifest["cells"]), store.records()
    if figures := store.manifest["figures"]:
        cells += [figures["information"], *figures["returns"]]
    keys = {key for cell in cells for key in cell["fits"]}
    if lacking := len(keys - set(records)):
        raise ValueError(
            f"{store.folder} lacks {lacking} of its {len(keys)} fits. Run the study again, with "
            "the same data, settings and folder, to finish it."
        )
    return Study(store.manifest, records)
