"""NumPy 2's typing rules. A number's *kind* is its class in CPython: a weak Python type or a NumPy scalar type.

Where NumPy can be asked for a result's type, it is, so that the rules cannot drift from its own.
"""

import functools
from collections.abc import Callable

import numpy as np

from lanewise.frontend.refusals import Refusal
from lanewise.ir import BOOL, Type, storage_type

Kind = type

WEAK: tuple[Kind, ...] = (bool, int, float, complex)
TYPED: tuple[Kind, ...] = (
    np.bool_, np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64,
    np.float16, np.float32, np.float64, np.complex64, np.complex128,
)  # fmt: skip

DTYPES: dict[Kind, np.dtype[np.generic]] = {kind: np.dtype(np.int64 if kind is int else kind) for kind in WEAK + TYPED}
_BY_DTYPE = {DTYPES[kind]: kind for kind in TYPED}

KINDS: dict[type, Kind] = {
    **{
        alias: _BY_DTYPE[np.dtype(alias)] for alias in (np.intc, np.uintc, np.long, np.ulong, np.longlong, np.ulonglong)
    },
    **{kind: kind for kind in DTYPES},
}
"""The kind of each class of numbers. Some C types are classes of their own, of the same dtype as another."""

CATEGORY = {kind: dtype.kind.replace("u", "i") for kind, dtype in DTYPES.items()}
"""b(ool), i(nteger), f(loat) or c(omplex)."""

PART_TYPE: dict[Kind, Type] = {
    kind: BOOL if dtype.kind == "b" else storage_type(dtype) for kind, dtype in DTYPES.items()
}
"""The IR type of each of a number's parts. A `float16` is carried as its bits."""

REAL_KIND: dict[Kind, Kind] = {complex: float, np.complex64: np.float32, np.complex128: np.float64}


def name_of(kind: Kind) -> str:
    return f"Python {kind.__name__}" if kind in WEAK else DTYPES[kind].name


def part_count(kind: Kind) -> int:
    return 2 if kind in REAL_KIND else 1


def typed(kind: Kind) -> Kind:
    """The NumPy type with the same bits."""
    return _BY_DTYPE[DTYPES[kind]]


def kind_of_dtype(dtype: np.dtype[np.generic]) -> Kind:
    if dtype not in _BY_DTYPE:
        raise Refusal(f"Kernels have no type {dtype}: use bool, an integer, float16 to float64, or a complex type.")
    return _BY_DTYPE[dtype]


def working_kind(kind: Kind) -> Kind:
    """The kind in which arithmetic is done before it is rounded to `kind`."""
    return np.float32 if kind is np.float16 else kind


@functools.cache
def promoted(a: Kind, b: Kind) -> Kind:
    if a in WEAK and b in WEAK:
        return max(a, b, key=WEAK.index)
    return _BY_DTYPE[np.result_type(a(1), b(1))]


def loses_integers(a: Kind, b: Kind) -> bool:
    """Whether two integer kinds have only a float in common: `uint64` and a signed type."""
    return CATEGORY[a] == CATEGORY[b] == "i" and CATEGORY[promoted(a, b)] == "f"


def joined(a: Kind, b: Kind) -> Kind:
    """The kind of a value that is an `a` on one path and a `b` on another."""
    if loses_integers(a, b):
        raise Refusal(f"is {name_of(a)} on one path and {name_of(b)} on another, and no integer holds both: cast one")
    return promoted(a, b)


@functools.cache
def result_kind(operation: Callable[..., object], *kinds: Kind) -> Kind | None:
    """The kind that an operator or a ufunc of one result gives, or None if it does not take these."""
    try:
        with np.errstate(all="ignore"):
            return KINDS.get(type(operation(*(kind(1) for kind in kinds))))
    except TypeError:
        return None


@functools.cache
def ufunc_operands(ufunc: np.ufunc, *kinds: Kind) -> tuple[Kind, ...] | None:
    """The kinds to which a ufunc converts its operands, or None if it does not take these."""
    given = tuple(kind if kind in WEAK[1:] else DTYPES[kind] for kind in kinds)
    try:
        resolved = ufunc.resolve_dtypes(given + (None,) * ufunc.nout)
    except TypeError:
        return None
    return tuple(kind_of_dtype(dtype) if dtype.kind != "O" else np.int64 for dtype in resolved[: ufunc.nin])
