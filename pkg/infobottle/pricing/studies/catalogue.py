"""The models that a study knows by name, such as "IPCA" and "CA1+IB"."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import pandas as pd

from infobottle.common.exceptions import UnavailableError
from infobottle.common.text import listed
from infobottle.pricing.data.column_names import name_key
from infobottle.pricing.models.base import Model
from infobottle.pricing.models.fama_french import FamaFrench
from infobottle.pricing.models.ipca import IPCA
from infobottle.pricing.models.pca import PCA
from infobottle.pricing.models.penalty import Bottleneck
from infobottle.pricing.networks.estimators import Autoencoder, NeuralIPCA

Maker = Callable[[int], Model]

#: The rows of the paper's tables, and the network with factors by regression.
MODELS = ("FF", "PCA", "IPCA", "CA1", "NeuralIPCA", "IPCA+IB", "CA1+IB", "NeuralIPCA+IB")
HIDDEN = {"CA0": (), "CA1": (32,), "CA2": (32, 16), "CA3": (32, 16, 8)}


def makers(
    models: Sequence[str] | Mapping[str, str | Maker],
    factors: pd.DataFrame | None,
    bottleneck: Bottleneck,
    network: dict[str, Any],
) -> dict[str, Maker]:
    """For each row of the tables, the function from K to its model."""

    def fama_french(n_factors: int) -> FamaFrench:
        if factors is None:
            raise UnavailableError("No observed factors were supplied.")
        return FamaFrench(factors, n_factors)

    def instrumented(n_factors: int) -> Model:
        return IPCA(0, observed=fama_french(n_factors).supplied_factors)

    autoencoder = partial(Autoencoder, **network)
    plain: dict[str, Any] = {name: partial(autoencoder, hidden=h) for name, h in HIDDEN.items()}
    plain |= {"IPCA": IPCA, "NeuralIPCA": partial(NeuralIPCA, **network)}
    known = {"FF": fama_french, "InstrumentedFF": instrumented, "PCA": PCA, **plain}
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
