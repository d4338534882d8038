"""What a study stores as JSON: one manifest that lists its fits, and a record of each fit."""

from typing import Any, NotRequired, TypedDict

FORMAT_VERSION = 1
#: Of the fits. Raise it when the same job would give other numbers, and see `revisions`.
REVISION = 2


class Cell(TypedDict, total=False):
    """One model at one K, in the tables or in a figure."""

    model: str  # The row of the tables.
    depth: int  # In Figure 2, the hidden layers,
    bottleneck: bool  # and whether there is a bottleneck.
    n_factors: int
    fits: list[str]  # The key of its fit in each window.
    settings: dict[str, Any]
    unavailable: str  # Why the model cannot be made.


class FigureCells(TypedDict):
    n_months: int
    information: Cell
    returns: list[Cell]


class Manifest(TypedDict):
    infobottle_study: int  # The format's version.
    data: dict[str, Any]  # The panel's fingerprint.
    arguments: dict[str, Any]
    estimator: NotRequired[str]  # Of mutual information.
    training: NotRequired[str]  # Of the networks, unless there are none or it is that of 0.1.0.
    windows: list[dict[str, str]]
    cells: list[Cell]
    figures: FigureCells | None
    grown_from: NotRequired[list[str]]  # The checksums of the folder's earlier manifests.


class Record(TypedDict, total=False):
    """One fit. It has either ``dates`` and ``months``, or ``information``, or ``unavailable``."""

    key: str
    revision: int  # A record without it is of revision 1.
    versions: dict[str, str]
    bottleneck: float | None
    dates: list[str]
    months: dict[str, list[float | None]]  # The columns of `Model.evaluate`.
    information: dict[str, dict[str, Any]]  # For the validation months and the test months.
    unavailable: str
    seconds: float


def all_cells(manifest: Manifest) -> list[Cell]:
    """Those of the tables, and then those of the figures."""
    figures = manifest["figures"]
    return manifest["cells"] + ([figures["information"], *figures["returns"]] if figures else [])


def fit_keys(cells: list[Cell]) -> set[str]:
    return {key for cell in cells for key in cell["fits"]}


def cell_label(cell: Cell) -> tuple[str, int]:
    return cell["model"], cell["n_factors"]


def is_network(cell: Cell) -> bool:
    return "hidden" in cell.get("settings", {})


def estimator_of(manifest: Manifest) -> str:
    """A study that names no estimator was made when "linear" was the only one."""
    return manifest.get("estimator", "linear")
