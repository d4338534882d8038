"""Column names, matched whatever their letter case and spacing."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache


@lru_cache(maxsize=2**15)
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


def listed(names: Sequence[str], most: int = 12) -> str:
    """The first names, quoted, for a message."""
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(repr(name[:60]) for name in names[:most]) + rest
