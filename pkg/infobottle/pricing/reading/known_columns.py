"""The numeric columns of CRSP, Compustat, JKP and GKX files that are no characteristics.

Codes have no order, so their ranks mean nothing, and several of these columns tell of the future:
a cumulative adjustment factor is 1 at the file's end, so it shows every later split, and the last
date of a name shows how long the firm survives. No correlation with one month's return reveals
that, so they are known by name. Names are spelled as `name_key` leaves them.
"""

import re
from collections.abc import Sequence

from infobottle.pricing.data.column_names import name_key

IDENTIFIER, _DATE, ROW_NUMBER = "it is an identifier", "it is a date", "it is a saved row number"
_REASONS = {
    IDENTIFIER: (
        r"(l|dis|del)?perm(no|co)|gvkey|l?iid|id|(n|hdr)?cusip[689]?|cik|isin|sedol|ein"
        r"|ticker|tic|tsymbol|(nasd)?(issuno|compno)|acperm|accomp|nwperm|nwcomp|priusa"
    ),
    "it is an industry code": (
        r"h?sic([1-4]d?|cd|h|mg|ig|code|crsp)?|h?naics([2-6]|h)?|gics|gsector|ggroup|gind|gsubind"
        r"|ffi?(10|12|17|30|38|48|49)|icbindustry|spcindcd|spcseccd|industry|sector"
        r"|sp[gim]im"
    ),
    "it is a code for the exchange or the kind of share": (
        r"(crsp)?(exchcd|shrcd)|hexcd|hshrcd|(comp)?(exchg|tpci)|exchange|stko|shrcls|shrflg"
        r"|trtscd|nmsind|nsdinx|exchmain|obsmain|primarysec|sourcecrsp|common"
    ),
    _DATE: (
        r"date|eom|yyyymm|year|month|datadate|ipodate|dldte|rdq|fyearq?|fyr|fqtr|caldt|nameendt"
        r"|(dclr|pay|rcrd|ex|next|dlp|dlst|altprc)dt|(mth|dis|del|shrs?|sec|link|name)[a-z]*dt"
    ),
    "it is a cumulative adjustment factor, which tells of later splits": (
        r"adjfct|cfac(pr|shr)|(mth|dly)?cumfac(pr|shr)|aj(ex|p)(di|m|q)?|adjex[cf]?|trf[dm]"
    ),
    "it describes a delisting": r"dl(stcd|retx?|amt|prc)|del(ret|dtprc|divamt|nextprc)|dlrsn",
    "it describes one distribution": (
        r"distcd|divamt|facpr|facshr|dis(seqnbr|divamt|facpr|facshr)"
    ),
    "it is the market's return": r"[ve]wret[dx]|sprtrn",
    ROW_NUMBER: r"index|level0|row(id|names?|num|number)",
}
#: Row numbers as R, SAS, Stata, Spark and DuckDB name them. Only their values can confirm it.
_ROW_NUMBERS = re.compile(r"X(\.\d+)?|V1|[Oo]bs|_N_|_n|_c0|column0+")
#: Names that mean one thing only in one file: the columns that mark it, the names, and the reason.
_IN_LAYOUTS = (
    (
        {"mvel1", "mve0", "prc", "shrout"},
        {"mve0", "prc", "shrout"},
        "in Gu, Kelly and Xiu's file it is not lagged",
    ),
    ({"excntry", "eom"}, {"bidask", "fx", "retlagdif"}, "in JKP's file it describes the record"),
)

#: CRSP's returns, which mark a missing value by a letter or a code, with their delisting returns.
#: Those of the current format include them already.
CRSP_RETURNS = {"ret": "dlret", "retx": "dlretx", "mthret": None, "mthretx": None}


def no_characteristics(names: Sequence[str]) -> dict[int, str]:
    """The positions of the columns that are known to be no characteristics, with the reasons."""
    keys = [name_key(name) for name in names]
    found = {}
    for j, key in enumerate(keys):
        for reason, pattern in _REASONS.items():
            if re.fullmatch(pattern, key):
                found[j] = reason
    for marks, unwanted, reason in _IN_LAYOUTS:
        if marks.issubset(keys):
            found |= {j: reason for j, key in enumerate(keys) if key in unwanted}
    return found


def is_date_or_row_number(name: str) -> bool:
    return any(re.fullmatch(_REASONS[reason], name_key(name)) for reason in (_DATE, ROW_NUMBER))


def may_be_row_number(name: str) -> bool:
    return _ROW_NUMBERS.fullmatch(name) is not None
