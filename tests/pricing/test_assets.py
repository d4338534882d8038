"""The rule for when two labels are one stock."""

import pandas as pd
import pytest

from infobottle.pricing.data.assets import as_text, find_assets


@pytest.mark.parametrize(
    ("known", "wanted", "positions"),
    [
        ([7, 1004], [1004, 8, 7], [1, -1, 0]),
        ([-7, 0, 2**62], [2**62, -7, 7], [2, 0, -1]),
        (["1,2", "3"], [1, 2, 3], [-1, -1, 1]),
        ([7, 1004], ["001004", "7.0", "IBM"], [1, 0, -1]),
        (["001004", "IBM"], [1004.0], [0]),
        (["001004", "IBM"], ["IBM", "1004", "ibm"], [1, 0, -1]),
        (["12345E10"], [123450000000000], [-1]),
        # Two spellings in one table are two stocks, and leave the others as they were.
        (["01", "1", "002"], [1, 2], [1, 2]),
        (["01", "001"], [1], [-1]),
        ([1, 2], ["01", "1", "002"], [-1, 0, 1]),
    ],
)
def test_stocks_are_found_whether_or_not_they_were_stored_as_text(known, wanted, positions):
    known, wanted = pd.Index(known), pd.Index(wanted)
    assert find_assets(known, wanted).tolist() == positions
    assert find_assets(as_text(known), wanted).tolist() == positions
