"""The functions of `scipy.special`. A kernel can name one only if its module has imported SciPy, so this never does."""

import sys
from collections.abc import Callable
from functools import partial

import numpy as np

from lanewise.frontend.context import Context
from lanewise.frontend.refusals import Refusal
from lanewise.frontend.values.classes import Term, constant_if, number_kind
from lanewise.frontend.values.conversions import meeting
from lanewise.frontend.values.kinds import CATEGORY, name_of, result_kind
from lanewise.frontend.values.library import real_function

_NAMES = "erf erfc erfinv gamma gammaln digamma expit logit ndtr ndtri xlogy j0 j1 i0 i1".split()


def special_name(callee: object) -> str | None:
    """Its name in the math library, if it is one of these functions."""
    module = sys.modules.get("scipy.special") if isinstance(callee, np.ufunc) else None
    return None if module is None else next((name for name in _NAMES if getattr(module, name) is callee), None)


def special_handler(callee: Term) -> Callable[..., Term] | None:
    name = special_name(callee)
    return partial(_special, name, callee) if name and isinstance(callee, np.ufunc) else None


def _special(name: str, ufunc: np.ufunc, cx: Context, /, *args: Term) -> Term:
    title = f"scipy.special.{name}"
    if len(args) != ufunc.nin:
        raise Refusal(f"In a kernel, {title} takes {ufunc.nin} numbers and returns its result: correct the call.")
    operands = meeting(title, *args, in_numpy=True)
    given = [number_kind(operand) for operand in operands]
    kind = result_kind(ufunc, *given)
    if kind is None or CATEGORY[kind] != "f":
        raise Refusal(f"In a kernel, {title} does not take {' and '.join(map(name_of, given))}: give it real numbers.")
    cx.note_widening(given, kind)
    return constant_if(real_function(cx, name, kind, *operands), *operands)
