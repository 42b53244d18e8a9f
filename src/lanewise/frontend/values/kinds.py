"""NumPy 2's typing rules. A number's *kind* is its class in CPython: a weak Python type or a NumPy scalar type.

Where NumPy can be asked for a result's type, it is, so that the rules cannot drift from its own. `bfloat16`
and the units of time become kinds when they are first met.
"""

import functools
import sys
from collections.abc import Callable

import numpy as np

from lanewise.frontend.refusals import Refusal
from lanewise.ir import BOOL, Type, elements, storage_type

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
"""b(ool), i(nteger), f(loat), c(omplex), or as NumPy calls them, M for a date and m for a duration."""

PART_TYPE: dict[Kind, Type] = {
    kind: BOOL if dtype.kind == "b" else storage_type(dtype) for kind, dtype in DTYPES.items()
}
"""The IR type of each of a number's parts. A 16-bit float is carried as its bits."""

REAL_KIND: dict[Kind, Kind] = {complex: float, np.complex64: np.float32, np.complex128: np.float64}


def name_of(kind: Kind) -> str:
    return f"Python {kind.__name__}" if kind in WEAK else DTYPES[kind].name


def part_count(kind: Kind) -> int:
    return 2 if kind in REAL_KIND else 1


def typed(kind: Kind) -> Kind:
    """The NumPy type with the same bits."""
    return _BY_DTYPE[DTYPES[kind]]


def kind_of_dtype(dtype: np.dtype[np.generic]) -> Kind:
    """Byte order is a matter of an argument's memory alone."""
    dtype = elements.native(dtype)
    if dtype not in _BY_DTYPE:
        if not elements.is_number(dtype):
            raise Refusal(
                f"Kernels have no type {dtype} for a number: use bool, an integer, a float of at most 64 bits, a "
                "complex type or a time."
            )
        kind = elements.number_class(dtype)
        DTYPES[kind], PART_TYPE[kind] = dtype, storage_type(dtype)
        CATEGORY[kind] = "f" if elements.is_float(dtype) else dtype.kind
        KINDS[kind] = _BY_DTYPE[dtype] = kind
    return _BY_DTYPE[dtype]


def add_imported_kinds() -> None:
    if bfloat16 := getattr(sys.modules.get("ml_dtypes"), "bfloat16", None):
        kind_of_dtype(np.dtype(bfloat16))


def is_half(kind: Kind) -> bool:
    return CATEGORY[kind] == "f" and not PART_TYPE[kind].is_float


def is_time(kind: Kind) -> bool:
    return CATEGORY[kind] in "mM"


def working_kind(kind: Kind) -> Kind:
    """The kind in which arithmetic is done before it is rounded to `kind`."""
    return np.float32 if is_half(kind) else kind


@functools.cache
def promoted(a: Kind, b: Kind) -> Kind:
    if a in WEAK and b in WEAK:
        return max(a, b, key=WEAK.index)
    if (kind := _common_kind(a, b)) is None:
        raise Refusal(f"No type holds both {name_of(a)} and {name_of(b)}: convert one with .astype().")
    return kind


def _common_kind(a: Kind, b: Kind) -> Kind | None:
    if {CATEGORY[a], CATEGORY[b]} == {"m", "M"}:
        return None
    try:
        return kind_of_dtype(np.result_type(a(1), b(1)))
    except (TypeError, OverflowError):
        return None


def loses_integers(a: Kind, b: Kind) -> bool:
    """Whether two integer kinds have only a float in common: `uint64` and a signed type."""
    return CATEGORY[a] == CATEGORY[b] == "i" and CATEGORY[promoted(a, b)] == "f"


def joined(a: Kind, b: Kind) -> Kind:
    """The kind of a value that is an `a` on one path and a `b` on another."""
    if loses_integers(a, b):
        raise Refusal(f"is {name_of(a)} on one path and {name_of(b)} on another, and no integer holds both: cast one")
    if _common_kind(a, b) is None:
        raise Refusal(f"is {name_of(a)} on one path and {name_of(b)} on another, and no type holds both: convert one")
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
def ufunc_kinds(ufunc: np.ufunc, *kinds: Kind) -> tuple[Kind, ...] | None:
    """The kinds to which a ufunc converts its operands, then those of its results. None if it refuses these."""
    given = tuple(kind if kind in WEAK[1:] else DTYPES[kind] for kind in kinds)
    try:
        resolved = ufunc.resolve_dtypes(given + (None,) * ufunc.nout)
    except (TypeError, OverflowError):
        return None
    return tuple(kind_of_dtype(dtype) if dtype.kind != "O" else np.int64 for dtype in resolved)
