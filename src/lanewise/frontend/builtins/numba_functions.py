"""Helpers that were written for Numba. A kernel can name one only if its module has imported Numba."""

import functools
import sys
from collections.abc import Callable

from lanewise.frontend.context import Context
from lanewise.frontend.objects.watching import read_attribute
from lanewise.frontend.refusals import Refusal
from lanewise.frontend.values.classes import Term


def python_behind(callee: object) -> object:
    """What runs in place of a function under `numba.njit`, or of `numba.prange`. None for anything else."""
    if type(callee).__module__.startswith("numba"):
        return getattr(callee, "py_func", None)
    return range if callee is getattr(sys.modules.get("numba"), "prange", range) is not range else None


def numba_handler(callee: Term) -> Callable[..., Term] | None:
    return None if python_behind(callee) is None else functools.partial(_call, callee)


def _call(callee: Term, cx: Context, /, *args: Term, **keywords: Term) -> Term:
    if python_behind(callee) is range:
        return cx.call(range, *args, **keywords)
    function = read_attribute(cx, callee, "py_func")
    if not getattr(callee, "_can_compile", True) or getattr(callee, "locals", None):
        raise Refusal(
            f"{function.__name__} declares types to Numba, which converts values to them, and a kernel would not: "
            "remove the types, or call its `.py_func` and cast with np.float32(...) and the like."
        )
    return cx.call(function, *args, **keywords)
