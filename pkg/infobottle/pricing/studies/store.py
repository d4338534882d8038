"""A study's folder: study.json says what it is, and fits/ holds a file for each finished fit."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from infobottle.common.safe_files import clear_temporary_files, locked_folder, write_atomically
from infobottle.pricing.studies.jobs import checksum, digest
from infobottle.pricing.studies.schema import FORMAT_VERSION, Manifest, Record

MANIFEST, SUPERSEDED = "study.json", "superseded"
TABLES = {"table1": "total_r2", "table2": "tangency_sharpe", "held_out": "held_out_r2"}
#: Every name that a study writes beside its manifest and its fits.
OUTPUTS = (
    "scores.csv",
    "months.csv",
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
        """Hold ``folder`` for this study alone, until the block or the process ends."""
        folder = Path(folder).expanduser()
        folder.mkdir(parents=True, exist_ok=True)
        busy = f"Another study is running in {folder}. Wait for it, or choose another folder."
        with locked_folder(folder, busy):
            store = cls._start(folder, manifest)
            for place in (folder, folder / "fits"):
                clear_temporary_files(place)
            yield store

    @classmethod
    def _start(cls, folder: Path, manifest: Manifest) -> "Store":
        """Start a study in ``folder``, or take up the same study there, with its own estimator."""
        if (folder / MANIFEST).exists():
            stored = cls.open(folder).manifest
            if {**stored, "estimator": None} == {**manifest, "estimator": None}:
                manifest = stored
            # A study that failed before its first fit leaves nothing to protect.
            elif any(folder.glob("fits/*.json")) or _outputs(folder):
                raise ValueError(
                    f"{folder} holds a study of {_difference(stored, manifest)}. Nothing was "
                    "changed. Choose another folder, or repeat that study to continue it."
                )
        elif taken := _outputs(folder) + [f"fits/{p.name}" for p in folder.glob("fits/*")]:
            raise ValueError(
                f"{folder} already has {taken[0]}, but no {MANIFEST} to say what made it. "
                "Choose another folder."
            )
        (folder / "fits").mkdir(exist_ok=True)
        store = cls(folder, manifest)
        write_json(folder / MANIFEST, {**manifest, "checksum": store.identity})
        return store

    def add(self, record: Record) -> None:
        """Write one fit. The checksum covers the record's bytes as they stand in the file."""
        fit = json.dumps(record, allow_nan=False).encode()
        head = f'{{"study": "{self.identity}", "checksum": "{checksum(fit)}", "fit": '
        write(self.folder / "fits" / f"{record['key']}.json", head.encode() + fit + b"}\n")

    def set_aside(self, keys: list[str]) -> None:
        """Remove these fits and the tables, once the study as it stands is in superseded/."""
        old = self.folder / SUPERSEDED
        (old / "fits").mkdir(parents=True, exist_ok=True)
        fits = [f"fits/{path.name}" for path in self.folder.glob("fits/*.json")]
        for name in [MANIFEST, *fits, *_outputs(self.folder)]:
            if not (old / name).exists():
                write(old / name, (self.folder / name).read_bytes())
        for name in [*_outputs(self.folder), *(f"fits/{key}.json" for key in keys)]:
            (self.folder / name).unlink()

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
            if study != self.identity:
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


def _difference(old: Manifest, new: Manifest) -> str:
    parts = {"data": (old["data"], new["data"]), "settings": (old["arguments"], new["arguments"])}
    for kind, (there, here) in parts.items():
        for name, value in here.items():
            if (stored := there.get(name)) != value:
                return f"other {kind}: {name} is {stored!r} there and {value!r} here"
    for stored, cell in zip(old["cells"], new["cells"], strict=True):
        if stored != cell:
            return f"other settings or observed factors for {cell['model']!r}"
    return "other settings for its figures"
