"""Whether two functions that one `def` made would compile to the same code."""

from types import FunctionType

from lanewise.frontend.objects.keys import MutableError, constant_key
from lanewise.frontend.objects.structure import cell_value

from .annotations import written_annotations


def are_alike(a: FunctionType, b: FunctionType) -> bool:
    """It runs at each launch of a kernel that is defined anew, so what is the very same object costs no call."""
    if a.__code__ is not b.__code__ or a.__globals__ is not b.__globals__ or a.__dict__ or b.__dict__:
        return False
    for ours, theirs in zip(a.__closure__ or (), b.__closure__ or (), strict=True):
        if (x := cell_value(ours)) is not (y := cell_value(theirs)) and not _are_equal(x, y):
            return False
    if a.__defaults__ is not b.__defaults__ and not _are_equal(a.__defaults__, b.__defaults__):
        return False
    if a.__kwdefaults__ and not _are_equal(*(tuple((f.__kwdefaults__ or {}).items()) for f in (a, b))):
        return False
    return a.__name__ == b.__name__ and have_same_entries(written_annotations(a), written_annotations(b))


def have_same_entries(a: dict[str, object], b: dict[str, object]) -> bool:
    try:
        return a == b and list(map(type, a.values())) == list(map(type, b.values()))
    except ValueError:  # They hold arrays.
        return False


def _are_equal(a: object, b: object) -> bool:
    try:
        return type(a) is type(b) and constant_key(a) == constant_key(b)
    except MutableError:
        return False
