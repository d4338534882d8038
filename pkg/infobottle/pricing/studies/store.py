"""A study's folder: study.json says what it is, and fits/ holds a file for each finished fit.

When a study grows, only study.json is written anew, so a kill leaves the old study or the new one.
"""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from infobottle.common.safe_files import clear_temporary_files, locked_folder, write_atomically
from infobottle.pricing.studies.jobs import checksum, digest
from infobottle.pricing.studies.kept_models import MODELS_FOLDER, path_of
from infobottle.pricing.studies.schema import FORMAT_VERSION, Manifest, Record

MANIFEST, SUPERSEDED = "study.json", "superseded"
COMPARISONS = "paired_comparisons.csv"
#: Each table's file name, and its score.
TABLES = {
    "table1": "total_r2",
    "table2": "tangency_sharpe",
    "held_out": "held_out_r2",
    "table_predictive": "predictive_r2",
    "table_deciles": "long_short_sharpe",
    "table_deciles_by_value": "value_weighted_sharpe",
}
#: Every name that a study writes beside its manifest and its fits.
OUTPUTS = (
    "scores.csv",
    "months.csv",
    COMPARISONS,
    "versions.json",
    *(f"{table}.{kind}" for table in TABLES for kind in ("csv", "tex")),
    *(f"figure{number}.{kind}" for number in (1, 2) for kind in ("pdf", "png")),
)


def as_stored(document: Any) -> Any:
    """The document as it comes back from a file."""
    return json.loads(json.dumps(document, allow_nan=False))


class Store:
    """Each fit's file names the manifest that it was made for, so that none can be mixed in."""

    def __init__(self, folder: Path, manifest: Manifest) -> None:
        self.folder, self.manifest, self.identity = folder, manifest, digest(manifest)

    @classmethod
    def open(cls, folder: str | os.PathLike) -> "Store":
        path = Path(folder).expanduser() / MANIFEST
        try:
            manifest = json.loads(path.read_bytes())
            version = manifest["infobottle_study"]
        except (ValueError, KeyError, TypeError):
            raise ValueError(f"{path} is damaged, or was not written by a study.") from None
        if version != FORMAT_VERSION:
            raise ValueError(
                f"{path} has format version {version!r}, and this infobottle reads only version "
                f"{FORMAT_VERSION}; upgrade infobottle to open newer studies."
            )
        if manifest.pop("checksum", None) != digest(manifest):
            raise ValueError(f"{path} was edited or is damaged: its checksum differs.")
        return cls(path.parent, manifest)

    @classmethod
    @contextmanager
    def claim(cls, folder: str | os.PathLike, manifest: Manifest) -> Iterator["Store"]:
        """Hold ``folder`` until the block or the process ends.

        The store is that of the study already there, or else a new one for ``manifest``.
        """
        folder = Path(folder).expanduser()
        folder.mkdir(parents=True, exist_ok=True)
        busy = f"Another study is running in {folder}. Wait for it, or choose another folder."
        with locked_folder(folder, busy):
            store = cls._start(folder, manifest)
            (folder / "fits").mkdir(exist_ok=True)
            for place in (folder, folder / "fits"):
                clear_temporary_files(place)
            yield store

    @classmethod
    def _start(cls, folder: Path, manifest: Manifest) -> "Store":
        if (folder / MANIFEST).exists():
            stored = cls.open(folder)
            # A study that failed before its first fit leaves nothing to protect.
            if any(folder.glob("fits/*.json")) or _outputs(folder):
                return stored
        elif taken := _outputs(folder) + [f"fits/{p.name}" for p in folder.glob("fits/*")]:
            raise ValueError(
                f"{folder} already has {taken[0]}, but no {MANIFEST} to say what made it. "
                "Choose another folder."
            )
        store = cls(folder, manifest)
        store._write_manifest()
        return store

    def _write_manifest(self) -> None:
        write_json(self.folder / MANIFEST, {**self.manifest, "checksum": self.identity})

    def grow(self, manifest: Manifest) -> None:
        """Make ``manifest`` the folder's. It vouches for the fits of those before it."""
        if manifest != self.manifest:
            self.manifest = manifest | {"grown_from": self._identities}
            self.identity = digest(self.manifest)
            self._write_manifest()

    @property
    def _identities(self) -> list[str]:
        return [*self.manifest.get("grown_from", []), self.identity]

    def add(self, record: Record) -> None:
        """Write one fit. The checksum covers the record's bytes as they stand in the file."""
        fit = json.dumps(record, allow_nan=False).encode()
        head = f'{{"study": "{self.identity}", "checksum": "{checksum(fit)}", "fit": '
        write(self.folder / "fits" / f"{record['key']}.json", head.encode() + fit + b"}\n")

    def set_aside(self, keys: set[str]) -> Path:
        """Remove these fits and the tables. Gives the folder that has the study as it stood."""
        places = (self.folder / (SUPERSEDED + (f"-{n}" if n > 1 else "")) for n in count(1))
        old = next(
            place
            for place in places
            if not (place / MANIFEST).exists() or Store.open(place).identity == self.identity
        )
        paths = [
            *self.folder.glob("fits/*.json"),
            *self.folder.glob(f"{MODELS_FOLDER}/*.safetensors"),
        ]
        names = [str(path.relative_to(self.folder)) for path in paths]
        for name in [MANIFEST, *names, *_outputs(self.folder)]:
            if not (old / name).exists():
                (old / name).parent.mkdir(parents=True, exist_ok=True)
                write(old / name, (self.folder / name).read_bytes())
        for name in _outputs(self.folder):
            (self.folder / name).unlink()
        for key in keys:
            path_of(self.folder, key).unlink(missing_ok=True)
            (self.folder / "fits" / f"{key}.json").unlink()
        return old

    def records(self) -> dict[str, Record]:
        """The finished fits by key. A damaged one counts as not yet done."""
        records = {}
        for path in sorted(self.folder.glob("fits/*.json")):
            try:
                document = json.loads(content := path.read_bytes())
                study, record, stated = document["study"], document["fit"], document["checksum"]
                fit = content.partition(b'"fit": ')[2].rstrip().removesuffix(b"}")
                if stated != checksum(fit):
                    continue
            except (ValueError, KeyError, TypeError):
                continue
            if study not in self._identities:
                raise ValueError(f"{path} comes from other data or settings; move it away.")
            records[record["key"]] = record
        return records


def write(path: Path, content: bytes) -> None:
    """A file that is already right stays untouched, as when a finished study is taken up."""
    if not (path.is_file() and path.read_bytes() == content):
        write_atomically(path, content)


def write_json(path: Path, document: Any) -> None:
    write(path, (json.dumps(document, indent=1, allow_nan=False) + "\n").encode())


def _outputs(folder: Path) -> list[str]:
    return [name for name in OUTPUTS if (folder / name).exists()]
