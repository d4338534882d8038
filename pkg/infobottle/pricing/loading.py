"""`load`, which reads a model file. It names every model class, so it stands above them all."""

import os

from infobottle.pricing.models import saving
from infobottle.pricing.models.base import Model
from infobottle.pricing.models.fama_french import FamaFrench
from infobottle.pricing.models.ipca import IPCA
from infobottle.pricing.models.pca import PCA
from infobottle.pricing.networks.estimators import Autoencoder, NeuralIPCA

_MODELS: dict[str, type[Model]] = {
    model.__name__: model for model in (Autoencoder, NeuralIPCA, IPCA, PCA, FamaFrench)
}


def load(path: str | os.PathLike[str], *, device: str = "cpu") -> Model:
    """Read a model that ``model.save`` wrote. No code in the file is run.

    Parameters
    ----------
    path : str or Path
        The model file.
    device : str
        Where a network will run, wherever it was trained.

    Raises
    ------
    ValueError
        If the file is truncated, damaged, of another kind, or in a newer format.

    Examples
    --------
    >>> import tempfile
    >>> from infobottle.pricing import simulate
    >>> train, test = simulate(n_characteristics=5).split(120)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     IPCA(n_factors=3).fit(train).save(f"{folder}/model.safetensors")
    ...     load(f"{folder}/model.safetensors")
    IPCA(n_factors=3)
    """
    name, settings, state = saving.read(path)
    if name not in _MODELS:
        raise ValueError(f"{path} holds a {name!r}, which this infobottle does not have.")
    if "device" in settings:
        settings["device"] = device
    return _MODELS[name].from_state(settings, state)
