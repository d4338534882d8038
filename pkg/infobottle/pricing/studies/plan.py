"""Which fits a study needs: its windows in time, and the cells of its tables and figures."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import pandas as pd

from infobottle.common.exceptions import UnavailableError
from infobottle.pricing.data.panel import Cut, Panel, known_counts
from infobottle.pricing.models.base import Model
from infobottle.pricing.models.fama_french import FamaFrench
from infobottle.pricing.models.ipca import IPCA
from infobottle.pricing.models.penalty import Bottleneck
from infobottle.pricing.networks.estimators import Autoencoder
from infobottle.pricing.studies.catalogue import Maker
from infobottle.pricing.studies.jobs import Job, Window, describe
from infobottle.pricing.studies.schema import Cell, FigureCells

#: The width of the figures' hidden layers, and how many there are in Figure 1 and in Figure 2.
FIGURE_WIDTH, INFORMATION_DEPTH, RETURN_DEPTHS = 32, 10, (1, 3, 6)


def windows(
    panel: Panel, train_end: Cut | None, validation_end: Cut | None, refit: bool
) -> list[Window]:
    """One window; or one a year, with training expanding and validation rolling."""
    months = panel.months[known_counts(panel) > 0]
    if len(months) < 3:
        raise ValueError(f"{panel!r} has returns in {len(months)} months; a study needs three.")
    if (train_end is None) != (validation_end is None):
        raise ValueError("Pass both train_end and validation_end, or neither for equal thirds.")
    if train_end is None or validation_end is None:
        train_end, validation_end = (months[len(months) * i // 3 - 1] for i in (1, 2))
    cuts = [part.months[-1] for part in panel[: months[-1]].split(train_end, validation_end)[:2]]

    def has_returns(after: pd.Period, last: pd.Period) -> bool:
        return bool(((months > after) & (months <= last)).any())

    if not (months[0] <= cuts[0] and has_returns(*cuts)):
        raise ValueError(f"Cuts at {cuts[0]} and {cuts[1]} leave a part without any return.")
    shifts = range(0, (months[-1] - cuts[1]).n, 12) if refit else [0]
    # Across a gap in the data, the model before it stays in use.
    starts = [
        (cuts[0] + shift, cuts[1] + shift)
        for shift in shifts
        if has_returns(cuts[0] + shift, cuts[1] + shift)
    ]
    ends = [end for _, end in starts[1:]] + [months[-1]]
    return [
        Window(str(train), str(validation), str(end))
        for (train, validation), end in zip(starts, ends, strict=True)
        if has_returns(validation, end)
    ]


@dataclass
class Plan:
    """Cells of the tables and figures, and the jobs behind them. Equal jobs are done once."""

    jobs: dict[str, Job] = field(default_factory=dict)

    def cell(
        self, make: Maker, n_factors: int, windows: list[Window], information: int | None = None
    ) -> Cell:
        """The cell of one model and K. Its fits, one for each window, join ``jobs``."""
        try:
            model = make(n_factors)
        except UnavailableError as error:
            return Cell(n_factors=n_factors, fits=[], unavailable=str(error))
        if not isinstance(model, Model):
            raise ValueError(f"A function in models gave {model!r}; it must return a model.")
        jobs = [Job(model, window, information) for window in windows]
        self.jobs |= {job.key: job for job in jobs}
        return Cell(n_factors=n_factors, fits=[job.key for job in jobs], settings=describe(model))

    def check_factors(self, panel: Panel) -> None:
        """Observed factors that miss a month are refused now, not after hours of other fits."""
        months = panel.months[known_counts(panel) > 0]
        for model in {job.model for job in self.jobs.values()}:
            if isinstance(model, FamaFrench | IPCA):
                model.check_covers(months, panel.months_per_period)

    def longest_first(self) -> list[Job]:
        """The jobs, so ordered that no worker starts a long fit last, and a wrong device shows."""

        def effort(job: Job) -> tuple[Any, ...]:
            settings = job.model.settings
            tuned, depth = settings.get("bottleneck") == "auto", len(settings.get("hidden", ()))
            is_network = "device" in settings
            return is_network, tuned, depth, job.window, job.model.n_factors

        return sorted(self.jobs.values(), key=effort, reverse=True)

    def figures(
        self,
        windows: list[Window],
        n_factors: int,
        n_months: int,
        bottleneck: Bottleneck,
        network: dict[str, Any],
    ) -> FigureCells:
        """The cells of both figures, which show the last ``n_months`` test months."""

        def maker(depth: int, bottleneck: Bottleneck, **changes: Any) -> Maker:
            changes |= {"hidden": (FIGURE_WIDTH,) * depth, "bottleneck": bottleneck}
            return partial(Autoencoder, **network | changes)

        before = pd.Period(windows[-1].test, "M") - n_months
        shown = [window for window in windows if pd.Period(window.test, "M") > before]
        # Layers belong to one network, so one seed of one refit serves all the months shown.
        # The figure shows the validation months too, so the network must not train on them.
        deep = maker(INFORMATION_DEPTH, bottleneck, n_seeds=1, final_epochs=0)
        span = shown[0]._replace(test=shown[-1].test)
        return {
            "n_months": n_months,
            "information": self.cell(deep, n_factors, [span], information=n_months),
            "returns": [
                Cell(depth=depth, bottleneck=penalty is not None)
                | self.cell(maker(depth, penalty), n_factors, shown)
                for penalty in (None, bottleneck)
                for depth in RETURN_DEPTHS
            ],
        }
