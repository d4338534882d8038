"""Column names, matched whatever their letter case and spacing."""

import re
from collections.abc import Sequence

from infobottle.common.text import listed
from infobottle.pricing.data.cells import plain_text

#: The risk-free rate, as `is_risk_free` spells it: French's and global-q's RF, and its longer
#: forms; Treasury bills, as in Goyal and Welch's file; CRSP's returns on bills; and FRED's series.
_RISK_FREE = re.compile(
    r"(us|monthly|annual)?(rf|rfr|rfree|riskfree|riskless)(rate|return|ret)?(\d+m|m|pct|monthly)?"
    r"|(us)?(\d+m(o|onth)?)?(tbill|treasurybill)s?(\d+m)?(rate|return|ret|yield)?|tbl"
    r"|t30ret|t90ret|tmytm"
    r"|d?tb(\d+(ms?|wk|yr)?)|dgs[136]mo|gs[136]m|fedfunds|dff|sofr"
)


def name_key(name: str) -> str:
    """What is left of a name without letter case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_-]+", "", plain_text(name).casefold())


def is_risk_free(name: str) -> bool:
    """Whether this is a usual name of the risk-free rate, such as RF, risk_free or TB3MS."""
    return _RISK_FREE.fullmatch(re.sub(r"\W", "", name_key(name))) is not None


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
