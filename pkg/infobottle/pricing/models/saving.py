"""The model file: safetensors, with one JSON document in its metadata. Nothing in it is code."""

import hashlib
import json
import os
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from infobottle.common.safe_files import write_atomically
from infobottle.pricing.models.state import ModelState

FORMAT_VERSION = 1
_KEY = "infobottle"
_STATE = ("history", "active", "months")


def _checksum(document: dict[str, Any], arrays: dict[str, NDArray[Any]]) -> str:
    digest = hashlib.sha256(json.dumps(document, sort_keys=True).encode())
    for name, array in sorted(arrays.items()):
        digest.update(json.dumps([name, array.dtype.name, array.shape]).encode())
        digest.update(array.tobytes())
    return digest.hexdigest()


def write(
    path: str | os.PathLike[str], model: str, settings: dict[str, Any], state: ModelState
) -> None:
    arrays = {name: getattr(state, name) for name in _STATE}
    arrays |= {f"weights.{name}": array for name, array in state.weights.items()}
    arrays = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    document = {
        "format_version": FORMAT_VERSION,
        "model": model,
        "settings": settings,
        "characteristics": state.names,
        "values": state.values,
    }
    text = json.dumps({**document, "sha256": _checksum(document, arrays)})
    try:
        content = safetensors.numpy.save(arrays, {_KEY: text})
        safetensors.deserialize(content)  # Its reader has a limit on the size of the metadata.
    except safetensors.SafetensorError as error:
        raise ValueError(
            f"The model was not saved, since it could not be loaded again ({error}). Its "
            f"settings, names and asset labels take {len(text):,} bytes; use shorter labels."
        ) from None
    write_atomically(path, content)


def read(path: str | os.PathLike[str]) -> tuple[str, dict[str, Any], ModelState]:
    """The model's class name, its settings and its fitted state."""
    path = os.path.expanduser(path)
    open(path, "rb").close()  # for the usual errors, which name the path
    damaged = f"{path} is truncated or damaged, or was not written by model.save"
    try:
        with safetensors.safe_open(path, "numpy") as file:
            text = (file.metadata() or {}).get(_KEY)
            arrays = {name: file.get_tensor(name) for name in file.keys() if text}  # noqa: SIM118
        document = json.loads(text or "null")
        version = document and document["format_version"]
    except (safetensors.SafetensorError, ValueError, TypeError, KeyError) as error:
        raise ValueError(f"{damaged} ({error}).") from None
    if text is None:
        raise ValueError(f"{path} is a safetensors file, but was not written by model.save.")
    if version != FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {version!r}, and this infobottle reads only version "
            f"{FORMAT_VERSION}; upgrade infobottle to load newer files."
        )
    if document.pop("sha256", None) != _checksum(document, arrays):
        raise ValueError(f"{damaged} (its checksum differs).")
    state = {name: arrays.pop(name) for name in _STATE}
    weights = {name.removeprefix("weights."): array for name, array in arrays.items()}
    names = tuple(document["characteristics"])
    whole = ModelState(weights, values=document["values"], names=names, **state)
    return document["model"], document["settings"], whole
