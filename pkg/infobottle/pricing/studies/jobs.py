"""One fit of a study, and the record of it that JSON can hold."""

import copy
import hashlib
import json
import math
import platform
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from importlib import metadata
from typing import Any, NamedTuple

import numpy as np

from infobottle.common.build_info import __version__
from infobottle.common.exceptions import UnavailableError
from infobottle.information.functions import layerwise_information
from infobottle.pricing.data.panel import Panel
from infobottle.pricing.models.base import Model
from infobottle.pricing.models.fama_french import FamaFrench
from infobottle.pricing.models.ipca import IPCA
from infobottle.pricing.networks.estimators import PLAIN_TRAINING
from infobottle.pricing.studies.schema import REVISION, Record

#: Shuffles of each month's returns, which show what chance alone gives.
_PERMUTATIONS = 3
#: The linear estimator needs a few more stocks in a month than a layer has units.
_SPARE_STOCKS = 8


class Window(NamedTuple):
    """The last months of the three parts. Training starts with the panel."""

    train: str
    validation: str
    test: str


class Outcome(NamedTuple):
    record: Record
    model: Model | None


def digest(document: Any) -> str:
    return checksum(json.dumps(document, sort_keys=True).encode())


def checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:20]


def describe(model: Model) -> dict[str, Any]:
    """All that decides what a model makes of a panel."""
    description = {"class": type(model).__name__, **model.settings}
    # A plainly trained network has the description, and so the key, that it had in release 0.1.0.
    if all(description.get(name) == off for name, off in PLAIN_TRAINING.items()):
        for name in PLAIN_TRAINING:
            del description[name]
    if isinstance(model, FamaFrench):
        description["factor_data"] = digest(model.supplied_factors.to_csv(lineterminator="\n"))
    if isinstance(model, IPCA) and (observed := model.observed) is not None:
        description["observed_data"] = digest(observed.to_csv(lineterminator="\n"))
    return description


@cache
def versions() -> dict[str, str]:
    """From the packages' records, since importing torch takes seconds."""
    found = {"python": platform.python_version(), "infobottle": __version__}
    for name in ("numpy", "scipy", "pandas", "torch"):
        with suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found


@dataclass(frozen=True)
class Job:
    """Fit ``model``; then score it, or measure its layers on the last ``information`` months.

    With ``keep_model`` the fitted model comes back too. That changes no result, nor the key.
    """

    model: Model
    window: Window
    information: int | None = None
    keep_model: bool = False

    @cached_property
    def key(self) -> str:
        return digest([describe(self.model), self.window, self.information])

    def run(self, panel: Panel, estimator: str) -> Outcome:
        """Do the fit. ``estimator`` is the method that measures the layers."""
        start = time.perf_counter()
        window = self.window
        train, validation, test = panel[: window.test].split(window.train, window.validation)
        record: Record = {"key": self.key, "revision": REVISION, "versions": versions()}
        kept = None
        try:
            model = copy.deepcopy(self.model).fit(train, validation)
            record["bottleneck"] = model.bottleneck_
            if self.information is None:
                # The test months follow the fit's directly, so a gap between them is the data's.
                # in_sample only spares the warning about it.
                months = model.evaluate(test, in_sample=True)
                kept = model if self.keep_model else None
                record["dates"] = months.index.asi8.astype("datetime64[M]").astype(str).tolist()
                record["months"] = {
                    name: [None if math.isnan(value) else value for value in column]
                    for name, column in zip(months, months.to_numpy().T.tolist(), strict=True)
                }
            else:
                record["information"] = {
                    "validation": _information(model, validation, estimator),
                    "test": _information(model, test[-self.information :], estimator),
                }
        except UnavailableError as error:
            record["unavailable"] = str(error)
        return Outcome(record | {"seconds": round(time.perf_counter() - start, 3)}, kept)


def _information(model: Model, panel: Panel, estimator: str) -> dict[str, Any]:
    """What each layer says about returns, a month at a time: all activations would be large."""
    dates, results = [], []
    for t, date in enumerate(panel.months):
        month = panel[t : t + 1]
        known = ~np.isnan(month.returns)
        layers = [layer[known] for layer in model.layers(month)]
        needed = max(layer.shape[1] for layer in layers) + _SPARE_STOCKS
        if known.sum() >= needed:
            returns = month.returns[known].astype(np.float32)
            result = layerwise_information(
                layers,
                returns,
                method=estimator,
                n_permutations=_PERMUTATIONS,
                null="shuffle",
                seed=t,
            )
            results.append(result)
            dates.append(str(date))
    if not results:
        raise UnavailableError(f"Measuring the layers needs months of at least {needed} stocks.")
    return {"dates": dates} | {
        field: np.concatenate([getattr(result, field) for result in results], axis=-1).tolist()
        for field in ("values", "null", "live_units")
    }
