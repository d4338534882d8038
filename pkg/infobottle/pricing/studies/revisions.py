"""Which stored fits may stand beside new ones.

Fits of revision 1 had no floor under their regressions, counted factors that the loadings do not
span, and took every return as monthly. None of that shows on an ordinary panel, so there they are
kept. A fit that might now come out otherwise is done again.
"""

from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any

import numpy as np

from infobottle.common.arrays import Floats
from infobottle.pricing.data.panel import Panel, blocks, known_counts, listed_assets
from infobottle.pricing.models.identification import (
    Floor,
    ample_months,
    blank_columns,
    reported_columns,
)
from infobottle.pricing.models.packing import pack
from infobottle.pricing.models.regression import RIDGE
from infobottle.pricing.studies.schema import REVISION, Manifest, Record, all_cells


def outdated(records: Mapping[str, Record], manifest: Manifest, panel: Panel) -> set[str]:
    """The keys of the records that this release might not reproduce."""
    identified = cache(partial(_identifies_every_instrument, panel))
    settings = {key: cell["settings"] for cell in all_cells(manifest) for key in cell["fits"]}

    def may_stay(key: str, revision: int) -> bool:
        # A key without settings is left from a cell that was never finished.
        if revision == 1 and key in settings:
            return _is_unaffected(settings[key], panel, identified)
        return revision == REVISION

    return {key for key, record in records.items() if not may_stay(key, record.get("revision", 1))}


def _is_unaffected(settings: dict[str, Any], panel: Panel, identified: Callable[[], bool]) -> bool:
    n_factors = settings.get("n_factors", len(panel.names) + 1)
    if panel.months_per_period != 1:
        return False
    if "factor_data" in settings:
        return True
    counts = known_counts(panel)
    counts = counts[counts > 0]
    if "constant" not in settings and "hidden" not in settings:  # PCA, or a class of the user's
        is_balanced = (counts == len(listed_assets(panel)[0])).all()
        return bool(is_balanced)
    # Units that die in training lower the rank of the loadings, so half are held in reserve.
    hidden = settings.get("hidden")
    rank = min(hidden) // 2 if hidden else len(panel.names) + 1
    is_network = hidden is not None
    if is_network and n_factors > rank:
        return False
    return bool(ample_months(counts, counts, n_factors).all()) and identified()


def _identifies_every_instrument(panel: Panel) -> bool:
    """If no month's Z'Z is below the floor, neither is that of any loadings linear in Z."""

    def matrices(block: Panel) -> Floats:
        return pack(block, moments=True).moments[:, None, :, :-1]

    counts, blanks = known_counts(panel), blank_columns(panel)
    if (blanks[counts > 0] & reported_columns(blanks, counts)).any():
        return False
    total = sum(matrices(block).sum(axis=0) for block in blocks(panel))
    floor = Floor.of_training(np.asarray(total)[None], counts, RIDGE)
    return all(floor.additions(matrices(b), known_counts(b)) is None for b in blocks(panel))
