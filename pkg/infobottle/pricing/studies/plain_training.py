"""Continuing a folder whose networks were trained by release 0.1.0.

That release had other defaults: no averaged weights, group penalty or final epochs. Networks that
join such a folder are trained as those in it were, so that none need be fitted again, and no
difference between two cells comes from their training.
"""

import copy
from typing import Any

from infobottle.pricing.models.base import Model
from infobottle.pricing.networks.estimators import PLAIN_TRAINING, Autoencoder, NeuralIPCA
from infobottle.pricing.studies.catalogue import Maker
from infobottle.pricing.studies.schema import Manifest, all_cells, is_network
from infobottle.pricing.studies.store import as_stored

#: The networks' defaults in release 0.1.0, where today's differ.
FIRST_DEFAULTS = {"hidden": (32,), "l1": (1e-4, 1e-3), "patience": 15, **PLAIN_TRAINING}


def has_plain_training(manifest: Manifest) -> bool:
    return "training" not in manifest and any(map(is_network, all_cells(manifest)))


def as_in_folder(makers: dict[str, Maker], manifest: Manifest) -> dict[str, Maker]:
    """The makers, with those of the folder's own rows taking the defaults that they had then."""
    stored = {cell["model"]: cell["settings"] for cell in manifest["cells"] if is_network(cell)}

    def continued(name: str) -> Maker:
        return lambda n_factors: _with_first_defaults(makers[name](n_factors), stored[name])

    return makers | {name: continued(name) for name in makers if name in stored}


def _with_first_defaults(model: Model, stored: dict[str, Any]) -> Model:
    """A setting changes only if it has today's default, and was stored with the first one."""
    if not isinstance(model, Autoencoder | NeuralIPCA):
        return model
    usual = NeuralIPCA() if isinstance(model, NeuralIPCA) else Autoencoder()
    model = copy.copy(model)
    for name, first in FIRST_DEFAULTS.items():
        was_default = name not in stored or stored[name] == as_stored(first)
        if was_default and getattr(model, name) == getattr(usual, name):
            setattr(model, name, first)
    return model
