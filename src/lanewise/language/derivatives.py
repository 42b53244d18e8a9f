"""`lw.grad` and its kin. The front end compiles calls of these; elsewhere each goes to whoever runs the caller."""

import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, ParamSpec, Protocol, SupportsIndex, TypeVar, cast

from lanewise.errors import GradientError

from .item import current_item

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")

Function = Callable[..., Any]
Pullback = Callable[[Any], tuple[Any, ...]]


@dataclass(frozen=True)
class Gradient:
    """What `lw.grad` and `lw.value_and_grad` give."""

    function: Function
    argnums: int | tuple[int, ...]
    has_aux: bool
    memory: int | None
    gives_value: bool

    def __call__(self, *args: object, **keywords: object) -> Any:
        return _differentiator().gradient(self, args, keywords)


class CustomVjp(Generic[_Parameters, _Result]):
    """What `lw.custom_vjp` gives."""

    def __init__(self, function: Callable[_Parameters, _Result]) -> None:
        functools.update_wrapper(self, function, updated=())
        self.function = function
        self.forward: Function | None = None
        self.backward: Function | None = None

    def defvjp(self, forward: Function, backward: Function) -> None:
        """`forward(*args)` gives `(result, kept)`, and `backward(kept, cotangent)` one gradient for each argument."""
        self.forward, self.backward = _checked("defvjp", forward), _checked("defvjp", backward)

    def __call__(self, *args: _Parameters.args, **keywords: _Parameters.kwargs) -> _Result:
        return cast(_Result, _differentiator().custom(self, args, keywords))


class Differentiator(Protocol):
    """The host has one, and so has a work-item of `debug`, as `derivatives`."""

    def gradient(self, gradient: Gradient, args: tuple[object, ...], keywords: dict[str, object]) -> object: ...

    def vjp(self, function: Function, primals: tuple[object, ...], memory: int | None) -> tuple[Any, Pullback]: ...

    def jvp(self, function: Function, primals: Sequence[object], tangents: Sequence[object]) -> tuple[Any, Any]: ...

    def custom(self, rule: CustomVjp[..., Any], args: tuple[object, ...], keywords: dict[str, object]) -> object: ...

    def stop_gradient(self, value: object) -> object: ...


class Host:
    """The package gives it the host's differentiator, which is built on all the rest."""

    load: Callable[[], Differentiator]


def grad(
    f: Function, argnums: int | Sequence[int] = 0, *, has_aux: bool = False, memory: int | None = None
) -> Gradient:
    """The function that gives the gradient of `f`, whose result is a real number, for the arguments `argnums`.

    With `has_aux`, `f` gives `(result, aux)` and this gives `(gradient, aux)`. `memory` caps the bytes that are kept.
    """
    return Gradient(_checked("lw.grad", f), _positions(argnums), bool(has_aux), _bytes(memory), False)


def value_and_grad(
    f: Function, argnums: int | Sequence[int] = 0, *, has_aux: bool = False, memory: int | None = None
) -> Gradient:
    """Like `grad`, for `(value, gradient)`. With `has_aux` it gives `((value, aux), gradient)`."""
    return Gradient(_checked("lw.value_and_grad", f), _positions(argnums), bool(has_aux), _bytes(memory), True)


def vjp(f: Function, *primals: object, memory: int | None = None) -> tuple[Any, Pullback]:
    """`f(*primals)`, and the function that takes a cotangent of that result to a tuple of the primals' gradients."""
    return _differentiator().vjp(_checked("lw.vjp", f), primals, _bytes(memory))


def jvp(f: Function, primals: Sequence[object], tangents: Sequence[object]) -> tuple[Any, Any]:
    """`f(*primals)`, and its derivative in the direction `tangents`."""
    return _differentiator().jvp(_checked("lw.jvp", f), primals, tangents)


def custom_vjp(f: Callable[_Parameters, _Result]) -> CustomVjp[_Parameters, _Result]:
    """`f`, with the reverse derivative that `.defvjp(forward, backward)` gives it."""
    return CustomVjp(_checked("lw.custom_vjp", f))


def stop_gradient(value: _Result) -> _Result:
    """The same value, through which no derivative flows."""
    return cast(_Result, _differentiator().stop_gradient(value))


def _differentiator() -> Differentiator:
    item = current_item.get()
    return Host.load() if item is None else cast(Differentiator, item.derivatives)


def _checked(caller: str, function: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
    if not callable(function):
        raise GradientError(f"{caller} got a {type(function).__name__}: pass the function, and call what that gives.")
    return function


def _positions(argnums: int | Sequence[int]) -> int | tuple[int, ...]:
    try:
        return operator.index(argnums) if isinstance(argnums, SupportsIndex) else tuple(map(operator.index, argnums))
    except TypeError:
        raise GradientError(f"argnums={argnums!r} must be an argument's position, or a tuple of them.") from None


def _bytes(memory: int | None) -> int | None:
    if memory is None:
        return None
    if isinstance(memory, bool) or not isinstance(memory, float | SupportsIndex) or not 0 <= memory < 2**63:
        raise GradientError(f"memory={memory!r} must be a number of bytes, or None.")
    return int(memory)
