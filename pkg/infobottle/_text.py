"""Other people's text, made safe to show."""


def printable(text: str) -> str:
    """``text`` on one line, with control characters spelled out so that no terminal obeys them."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
