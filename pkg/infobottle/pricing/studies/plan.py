"""Which fits a study needs: its models, their windows in time, and the data that they see."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from infobottle.common.build_info import build_info
from infobottle.common.exceptions import UnavailableError
from infobottle.common.text import listed
from infobottle.common.threads import thread_map
from infobottle.pricing.data.column_names import name_key
from infobottle.pricing.data.panel import Cut, Panel, known_counts
from infobottle.pricing.models.base import Model
from infobottle.pricing.models.fama_french import FamaFrench
from infobottle.pricing.models.ipca import IPCA
from infobottle.pricing.models.pca import PCA
from infobottle.pricing.models.penalty import Bottleneck
from infobottle.pricing.networks.estimators import Autoencoder, NeuralIPCA
from infobottle.pricing.studies.jobs import Job, Window, describe

Maker = Callable[[int], Model]

#: The rows of the paper's tables, and the network with factors by regression.
MODELS = ("FF", "PCA", "IPCA", "CA1", "NeuralIPCA", "IPCA+IB", "CA1+IB", "NeuralIPCA+IB")
HIDDEN = {"CA0": (), "CA1": (32,), "CA2": (32, 16), "CA3": (32, 16, 8)}
#: The figures' networks have layers of this width: so many for Figure 1, and for Figure 2.
FIGURE_WIDTH, INFORMATION_DEPTH, RETURN_DEPTHS = 32, 10, (1, 3, 6)
#: The panel is hashed in pieces of this size, a piece a thread.
_HASHED_BYTES = 1 << 20


def makers(
    models: Sequence[str] | Mapping[str, str | Maker],
    factors: pd.DataFrame | None,
    bottleneck: Bottleneck,
    network: dict[str, Any],
) -> dict[str, Maker]:
    """For each row of the tables, the function from K to its model."""

    def fama_french(n_factors: int) -> Model:
        if factors is None:
            raise UnavailableError("No observed factors were supplied.")
        return FamaFrench(factors, n_factors)

    plain: dict[str, Any] = {
        name: partial(Autoencoder, hidden=h, **network) for name, h in HIDDEN.items()
    }
    plain |= {"IPCA": IPCA, "NeuralIPCA": partial(NeuralIPCA, **network)}
    known = {"FF": fama_french, "PCA": PCA, **plain}
    known |= {f"{name}+IB": partial(make, bottleneck=bottleneck) for name, make in plain.items()}

    def official(name: Any) -> str:
        for candidate in known:
            if name_key(candidate) == name_key(str(name)):
                return candidate
        raise ValueError(
            f"models has {name!r}; name one of {listed(list(known), 20)}, or pass a dict from a "
            "name to a function of K, as in {'Wide': lambda k: Autoencoder(k, hidden=(64,))}."
        )

    if not isinstance(models, Mapping):
        models = {
            official(name): name for name in ([models] if isinstance(models, str) else models)
        }
    if not models:
        raise ValueError("models is empty; name at least one.")
    return {str(name): m if callable(m) else known[official(m)] for name, m in models.items()}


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


def _sha256(array: NDArray[Any]) -> bytes:
    return hashlib.sha256(np.ascontiguousarray(array).data).digest()


def fingerprint(panel: Panel) -> dict[str, Any]:
    """A short account of the panel, with a hash of all that a fit can see."""
    checksum = hashlib.sha256(repr([name_key(name) for name in panel.names]).encode())
    # Only the pattern of the assets matters, and that survives a change of labels.
    arrays = [panel.months.asi8, panel.offsets, pd.factorize(panel.asset_codes)[0].astype(np.int64)]
    for values in (panel.returns, panel.market_values):
        if values is not None:
            arrays.append(np.where(np.isnan(values), np.nan, values))
    pieces = (
        array[start : start + step]
        for array in (*arrays, panel.characteristics)
        for step in [_HASHED_BYTES // max(array[:1].nbytes, 1) + 1]
        for start in range(0, len(array), step)
    )
    for digest in thread_map(_sha256, pieces, build_info().threads):
        checksum.update(digest)
    return {
        "first_month": str(panel.months[0]),
        "last_month": str(panel.months[-1]),
        "rows": len(panel.returns),
        "n_characteristics": len(panel.names),
        "sha256": checksum.hexdigest(),
    }


@dataclass
class Plan:
    """Cells of the tables and figures, and the jobs behind them. Equal jobs are done once."""

    jobs: dict[str, Job] = field(default_factory=dict)

    def cell(
        self, make: Maker, n_factors: int, windows: list[Window], information: int | None = None
    ) -> dict[str, Any]:
        cell: dict[str, Any] = {"n_factors": n_factors, "fits": []}
        try:
            model = make(n_factors)
        except UnavailableError as error:
            return cell | {"unavailable": str(error)}
        if not isinstance(model, Model):
            raise ValueError(f"A function in models gave {model!r}; it must return a model.")
        for window in windows:
            job = Job(model, window, information)
            cell["fits"].append(self.jobs.setdefault(job.key, job).key)
        return cell | {"settings": describe(model)}

    def check_factors(self, panel: Panel) -> None:
        """Observed factors that miss a month are refused now, not after hours of other fits."""
        months = panel.months[known_counts(panel) > 0]
        for model in {job.model for job in self.jobs.values()}:
            if isinstance(model, FamaFrench):
                model._observed(months)

    def longest_first(self) -> list[Job]:
        """So no worker starts a long fit last, and a wrong device shows in the first fit."""

        def effort(job: Job) -> tuple[Any, ...]:
            settings = job.model.settings
            tuned, depth = settings.get("bottleneck") == "auto", len(settings.get("hidden", ()))
            return "device" in settings, tuned, depth, job.window, job.model.n_factors

        return sorted(self.jobs.values(), key=effort, reverse=True)

    def figures(
        self,
        windows: list[Window],
        n_factors: int,
        n_months: int,
        bottleneck: Bottleneck,
        network: dict[str, Any],
    ) -> dict[str, Any]:
        """The cells of both figures, which show the last ``n_months`` test months."""

        def maker(depth: int, bottleneck: Bottleneck, **changes: Any) -> Maker:
            hidden = (FIGURE_WIDTH,) * depth
            return partial(Autoencoder, hidden=hidden, bottleneck=bottleneck, **network | changes)

        before = pd.Period(windows[-1].test, "M") - n_months
        shown = [window for window in windows if pd.Period(window.test, "M") > before]
        # Layers belong to one network, so one seed of one refit serves all the months shown.
        deep, span = (
            maker(INFORMATION_DEPTH, bottleneck, n_seeds=1),
            shown[0]._replace(test=shown[-1].test),
        )
        return {
            "n_months": n_months,
            "information": self.cell(deep, n_factors, [span], n_months),
            "returns": [
                {"depth": depth, "bottleneck": penalty is not None}
                | self.cell(maker(depth, penalty), n_factors, shown)
                for penalty in (None, bottleneck)
                for depth in RETURN_DEPTHS
            ],
        }
