"""Tells a refusal of bad input, which needs only its message, from an error inside the code.

Both may be a ValueError. A refusal is one that a ``raise`` statement of this package began.
"""

import dis
from collections.abc import Iterator
from contextlib import contextmanager


def is_refusal(error: BaseException) -> bool:
    """Whether the innermost frame of the traceback is ours, and stopped at a ``raise``."""
    if hasattr(error, "is_refusal"):
        return error.is_refusal
    origin = error.__traceback__
    if origin is None:
        return False
    while origin.tb_next:
        origin = origin.tb_next
    module = origin.tb_frame.f_globals.get("__name__", "")
    instruction = dis.opname[origin.tb_frame.f_code.co_code[origin.tb_lasti]]
    return module.partition(".")[0] == "infobottle" and instruction == "RAISE_VARARGS"


@contextmanager
def marking_refusals() -> Iterator[None]:
    """Settle the matter in a worker, since an error loses its traceback on the way back."""
    try:
        yield
    except ValueError as error:
        vars(error)["is_refusal"] = is_refusal(error)
        raise
