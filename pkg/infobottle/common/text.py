"""Text for messages and reprs."""

from collections.abc import Sequence
from typing import Any


def printable(text: str) -> str:
    """``text`` on one line, with control characters spelled out so that no terminal obeys them."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def listed(names: Sequence[str], most: int = 12) -> str:
    """The first names, quoted, for a message."""
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(repr(name[:60]) for name in names[:most]) + rest


def short_repr(result: Any, *fields: str) -> str:
    """``Type(field=value, ...)``, with an array shown as its shape."""

    def show(value: Any) -> str:
        if shape := tuple(getattr(value, "shape", ())):
            return f"<{'×'.join(map(str, shape))} values>"
        return f"{value:.4g}" if isinstance(value, float) else repr(value)

    shown = ", ".join(f"{field}={show(getattr(result, field))}" for field in fields)
    return f"{type(result).__name__}({shown})"
