"""Refuses a gradient at the user's line."""

import inspect
from typing import NoReturn

from lanewise.ir.messages import Site
from lanewise.ir.refusals import gradient_error

STOP = "use lw.stop_gradient(...) of it, if no derivative should flow this way"
OWN_ARRAY = "write to an array from lw.zeros, lw.empty or lw.asarray(..., copy=True) that no other library has seen"
_NOT_THE_USERS = ("lanewise", "numpy", "scipy", "contextlib", "copy", "functools")


def refuse(problem: str, remedy: str = STOP) -> NoReturn:
    frame = inspect.currentframe()
    assert frame is not None
    while frame.f_back and str(frame.f_globals.get("__name__")).partition(".")[0] in _NOT_THE_USERS:
        frame = frame.f_back
    site = Site(frame.f_code.co_filename, frame.f_lineno)
    del frame
    raise gradient_error(f"{problem}: {remedy}.", site)


def refuse_nesting() -> NoReturn:
    refuse(
        "This mixes the values of two gradients, and the host takes no gradient of a gradient",
        "take the inner one inside a kernel, or use lw.stop_gradient(...) of the outer one's values",
    )
