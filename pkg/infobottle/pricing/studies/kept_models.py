"""A study's fitted models: files in the models/ of its folder, or objects if it has no folder."""

import copy
import warnings
from pathlib import Path

from infobottle.pricing.loading import load
from infobottle.pricing.models import saving
from infobottle.pricing.models.base import Model

MODELS_FOLDER = "models"
#: A model, or the path of its file.
Kept = Model | str


def path_of(folder: Path, key: str) -> Path:
    return folder.absolute() / MODELS_FOLDER / f"{key}.safetensors"


def keep(model: Model, key: str, folder: Path | None) -> Kept:
    if folder is None:
        return model
    path = path_of(folder, key)
    path.parent.mkdir(exist_ok=True)
    try:
        model.save(path)
    except ValueError as error:
        warnings.warn(f"A model is kept in memory only, not in {folder}. {error}", stacklevel=3)
        return model
    return str(path)


def stored_models(folder: Path) -> dict[str, Kept]:
    """The folder's model files, by the key of their fit."""
    return {
        path.stem: str(path) for path in folder.absolute().glob(f"{MODELS_FOLDER}/*.safetensors")
    }


def is_whole(path: Path) -> bool:
    try:
        saving.read(path)
    except (OSError, ValueError):
        return False
    return True


def opened(kept: Kept, device: str) -> Model:
    """A model of the caller's own, so that `Model.update` leaves the study's as it was."""
    if not isinstance(kept, str):
        return copy.deepcopy(kept)
    return load(kept, device=device)
