"""A tracked number, which has a float's operators and NumPy's ufuncs. Once its trace is over, it acts as its value."""

import math
import numbers
import operator
from collections.abc import Callable, Sequence
from typing import NoReturn, Protocol, Self

import numpy as np
from numpy.typing import DTypeLike

from lanewise.errors import GradientError
from lanewise.ir.elements import is_float_scalar
from lanewise.language.hints import Number, RealNumber
from lanewise.language.tracking import TrackedNumber, plain_number
from lanewise.runtime.memory.layout import DType
from lanewise.targets.debug.derivatives.partials import partials_of

from .operations.base import Node
from .refusals import STOP, refuse, refuse_nesting

_NUMBERS = (int, float, complex, np.number, np.bool_, TrackedNumber)
_Method = Callable[..., Number]


class _Follower(Protocol):
    is_open: bool

    def derive(self, value: RealNumber, terms: Sequence[tuple[Node, float]]) -> "TrackedFloat": ...


def node_of(value: object) -> Node | None:
    """None unless it is a number that is tracked now."""
    return value._node if type(value) is TrackedFloat and value._trace.is_open else None


def _applied(function: _Method, name: str, *operands: Number) -> Number:
    result = function(*map(plain_number, operands))
    traces = {operand._trace for operand in operands if node_of(operand)}
    parts = result if isinstance(result, tuple) else (result,)
    if not traces or all(np.asarray(part).dtype.kind in "biu" for part in parts):
        return result
    if len(traces) > 1:
        refuse_nesting()
    if not is_float_scalar(parts[0]):
        kind, remedy = ("an array", "lw.vectorize") if np.ndim(parts[0]) else ("a complex number", "a kernel")
        refuse(f"This makes {kind} from a tracked number on the host", f"compute it with {remedy}, or {STOP}")
    try:
        with np.errstate(all="ignore"):
            rows = partials_of(name)(*(np.float64(plain_number(operand)) for operand in operands))
    except GradientError:
        rows = None
    if rows is None:
        refuse(f"`{name}` has no derivative here", f"give it one with lw.custom_vjp, or {STOP}")

    def derived(value: RealNumber, row: Sequence[Number]) -> object:
        pairs = zip(map(node_of, operands), row, strict=False)
        terms = [(node, float(partial)) for node, partial in pairs if node and partial is not None]
        return next(iter(traces)).derive(value, terms) if terms else value

    return tuple(map(derived, result, rows)) if isinstance(result, tuple) else derived(result, rows)


def _both_ways(function: Callable[[Number, Number], object]) -> tuple[_Method, _Method]:
    def method(self: object, other: object) -> object:
        return _applied(function, function.__name__, self, other) if _is_operand(other) else NotImplemented

    def reflected(self: object, other: object) -> object:
        return _applied(function, function.__name__, other, self) if _is_operand(other) else NotImplemented

    return method, reflected


def _is_operand(value: object) -> bool:
    return isinstance(value, (*_NUMBERS, np.ndarray))


def _unary(function: Callable[[Number], object]) -> _Method:
    return lambda self: _applied(function, function.__name__, self)


def _on_values(function: Callable[..., object]) -> _Method:
    """For what has no derivative."""
    return lambda *operands: function(*map(plain_number, operands))


def _leaving(function: Callable[..., object], problem: str, remedy: str = "") -> _Method:
    def method(self: TrackedNumber, *args: object, **keywords: object) -> object:
        if node_of(self):
            refuse(problem, f"{remedy}{STOP}")
        return function(self._value, *args, **keywords)

    return method


@numbers.Real.register
class TrackedFloat(TrackedNumber):
    __slots__ = ("_node", "_trace")

    def __init__(self, value: RealNumber, trace: _Follower, node: Node) -> None:
        self._value, self._trace, self._node = value, trace, node

    __add__, __radd__ = _both_ways(operator.add)
    __sub__, __rsub__ = _both_ways(operator.sub)
    __mul__, __rmul__ = _both_ways(operator.mul)
    __truediv__, __rtruediv__ = _both_ways(operator.truediv)
    __floordiv__, __rfloordiv__ = _both_ways(operator.floordiv)
    __mod__, __rmod__ = _both_ways(operator.mod)
    __divmod__, __rdivmod__ = _both_ways(divmod)
    __pow__, __rpow__ = _both_ways(operator.pow)
    __neg__, __pos__, __abs__ = _unary(operator.neg), _unary(operator.pos), _unary(operator.abs)
    __lt__, __le__, __gt__, __ge__ = map(_on_values, (operator.lt, operator.le, operator.gt, operator.ge))
    __eq__, __ne__ = map(_on_values, (operator.eq, operator.ne))
    __bool__, __int__, __round__ = _on_values(bool), _on_values(int), _on_values(round)
    __str__, __format__ = _on_values(str), _on_values(format)
    __floor__, __ceil__, __trunc__ = map(_on_values, (math.floor, math.ceil, lambda value: math.trunc(float(value))))
    __float__, __complex__, item = (
        _leaving(
            function,
            "This turns a tracked number into a plain one",
            "use NumPy's functions in place of math's, .astype(...) to convert it and an f-string to print it, or ",
        )
        for function in (float, complex, float)
    )
    __array__ = _leaving(
        np.array, "This puts a tracked number into a NumPy array", "store it in an lw.Array, as in a[i] = v, or "
    )
    __hash__ = _leaving(hash, "This looks something up by a tracked number, which would lose its derivative")
    __reduce__ = _leaving(lambda value: (type(value), (value,)), "This pickles a tracked number")
    shape, ndim, size, imag = (), 0, 1, 0.0

    @property
    def dtype(self) -> DType:
        return np.dtype(type(self._value))

    @property
    def real(self) -> Self:
        return self

    def conjugate(self) -> Self:
        return self

    def astype(self, dtype: DTypeLike) -> Number:
        return _applied(np.dtype(dtype).type, "positive", self)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: object, **keywords: object) -> object:
        if not any(map(node_of, operands)):
            return getattr(ufunc, method)(*map(plain_number, operands), **keywords)
        if method != "__call__" or keywords:
            _refuse_options(ufunc)
        return _applied(ufunc, "positive" if ufunc is np.conjugate else ufunc.__name__, *operands)

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __repr__(self) -> str:
        return f"tracked({self._value!r})" if node_of(self) else repr(self._value)


def _refuse_options(ufunc: np.ufunc) -> NoReturn:
    refuse(f"np.{ufunc.__name__} takes a tracked number only in a plain call", f"pass it just numbers, or {STOP}")
