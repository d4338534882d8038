"""The hash by which a study's folder knows its panel. Stored studies depend on every detail."""

import hashlib
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from infobottle.common.build_info import build_info
from infobottle.common.threads import thread_map
from infobottle.pricing.data.column_names import name_key
from infobottle.pricing.data.dates import period_length
from infobottle.pricing.data.panel import Panel

#: The panel is hashed in pieces of this size, a piece a thread.
_HASHED_BYTES = 1 << 20


def _sha256(array: NDArray[Any]) -> bytes:
    return hashlib.sha256(np.ascontiguousarray(array).data).digest()


def fingerprint(panel: Panel) -> dict[str, Any]:
    """A short account of the panel, with a hash of all that a fit can see."""
    checksum = hashlib.sha256(repr([name_key(name) for name in panel.names]).encode())
    # Only the pattern of the assets matters, and that survives a change of labels.
    arrays = [panel.months.asi8, panel.offsets, pd.factorize(panel.asset_codes)[0].astype(np.int64)]
    for values in (panel.returns, panel.market_values):
        if values is not None:
            arrays.append(np.where(np.isnan(values), np.nan, values))
    # A period that the months' spacing shows is hashed with them already.
    if panel.months_per_period != period_length(np.diff(panel.months.asi8)):
        arrays.append(np.array([panel.months_per_period], np.int64))
    pieces = []
    for array in (*arrays, panel.characteristics):
        step = _HASHED_BYTES // max(array[:1].nbytes, 1) + 1
        pieces += [array[start : start + step] for start in range(0, len(array), step)]
    for digest in thread_map(_sha256, pieces, build_info().threads):
        checksum.update(digest)
    return {
        "first_month": str(panel.months[0]),
        "last_month": str(panel.months[-1]),
        "rows": len(panel.returns),
        "n_characteristics": len(panel.names),
        "sha256": checksum.hexdigest(),
    }
