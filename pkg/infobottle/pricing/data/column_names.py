"""Column names, matched whatever their letter case and spacing."""

import re
import unicodedata
from collections.abc import Sequence

from infobottle.common.text import listed


def name_key(name: str) -> str:
    """What is left of a name without letter case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", name).casefold())


def find_name(name: str, names: Sequence[str]) -> int | None:
    """The position of ``name``: the exact spelling if present, or else the one close to it."""
    for form in (str, str.casefold, name_key):
        wanted = form(name)
        matches = [j for j, other in enumerate(names) if form(other) == wanted]
        if len(matches) == 1:
            return matches[0]
        if matches:
            raise ValueError(
                f"{name!r} could be any of the columns {listed([names[j] for j in matches])}; "
                "give each column a name of its own."
            )
    return None
