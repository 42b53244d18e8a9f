"""Tells the form of a value, for the host, which makes the arrays that are to hold it."""

from typing import cast

import numpy as np

from lanewise.frontend.context import Context
from lanewise.frontend.objects.structure import is_record_class
from lanewise.ir.forms import Form, Group, Leaf, OpenLeaf, Unfit

from .classes import Record, Term, class_of, describe, is_number, number_kind, tuple_items
from .conversions import number, scalar
from .kinds import DTYPES


def form_of(cx: Context, value: Term) -> Form:
    if is_number(value):
        return Leaf(DTYPES[number_kind(number(value, "A result"))])
    if class_of(value) is np.ndarray:
        dtype, shape = (cx.call(getattr, value, name) for name in ("dtype", "shape"))
        return OpenLeaf(cast(np.dtype[np.generic], dtype), tuple(scalar(n).value for n in tuple_items(shape) or ()))
    if isinstance(value, tuple):
        return Group(tuple, (), tuple(form_of(cx, part) for part in value))
    if type(value) is Record and is_record_class(value.kind):
        parts = tuple(form_of(cx, part) for part in value.declared)
        return Group(value.kind, value.names[: len(parts)], parts)
    return Unfit(describe(value))
