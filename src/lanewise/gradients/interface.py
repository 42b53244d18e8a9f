"""`lw.grad` and its kin on the host. This module is a `language.derivatives.Differentiator`."""

import contextlib
import weakref
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from lanewise.errors import Error
from lanewise.language.derivatives import Function, Gradient, Pullback
from lanewise.language.structures import leaves, mapped, members
from lanewise.language.tracking import is_tracked
from lanewise.runtime.binding.adoption import device_for
from lanewise.runtime.kernel.parameters import described
from lanewise.runtime.memory.array import Array
from lanewise.runtime.tracebacks import hide_own_frames

from .calls import Call, Floats, Number
from .conversions import as_array, as_number, is_float, paired
from .custom import call as custom
from .forward import Tangents
from .memory import moves
from .memory.blocks import Pool
from .refusals import refuse, refuse_nesting
from .reverse.pullback import Record
from .reverse.tape import Tape
from .rules.arrays import stopped
from .trace import Trace, hidden

__all__ = ["custom", "gradient", "jvp", "stop_gradient", "vjp"]

_SHARE_OF_MEMORY = 4

_spare: dict[object, tuple[Pool, Pool, object]] = {}
"""The scratch of the last gradient, for its next call. A weak reference drops it when that function goes."""


def stop_gradient(value: object) -> object:
    return mapped(stopped, value)


def gradient(gradient: Gradient, args: tuple[object, ...], keywords: dict[str, object]) -> object:
    places = _places(gradient.argnums, len(args))
    chosen = sorted(set(places))

    def function(*tracked: object) -> tuple[object, object]:
        given = dict(enumerate(args)) | dict(zip(chosen, tracked, strict=True))
        result = gradient.function(*given.values(), **keywords)
        if gradient.has_aux and not (isinstance(result, tuple | list) and len(result) == 2):
            refuse(f"With has_aux, the function gives {described(result)}", "return a pair (value, aux)")
        value, aux = result if gradient.has_aux else (result, None)
        return _real_scalar(value), aux

    primals = tuple(args[place] for place in chosen)
    states, shadows = _take_spare()
    with _closing(tape := Tape(_cap(gradient.memory, args), states), states, shadows):
        call = Call(tape, primals, shadows)
        _check_floats(call, chosen, primals)
        result = call.run(function)
        slopes = dict(
            zip(chosen, Record(tape, call.inputs, call.ends_of(result[0])).pull(1.0, states, shadows), strict=True)
        )
        tape.recycle()
    _spare.clear()
    key = object()
    _spare[key] = states.settled(), shadows.settled(), weakref.ref(gradient, partial(_spare.pop, key))
    value, aux = call.plain(result)
    slope = slopes[places[0]] if isinstance(gradient.argnums, int) else tuple(slopes[place] for place in places)
    if gradient.gives_value:
        return (value, aux) if gradient.has_aux else value, slope
    return (slope, aux) if gradient.has_aux else slope


def vjp(function: Function, primals: tuple[object, ...], memory: int | None) -> tuple[object, Pullback]:
    with _closing(tape := Tape(_cap(memory, primals), Pool())):
        call = Call(tape, primals)
        result = call.run(function)
        results, result = call.ends_of(result), call.plain(result)
        hidden(tape.detach)
        record = Record(tape, call.inputs, results)

    def pullback(cotangent: object) -> tuple[object, ...]:
        with _closing(None, states := Pool(), shadows := Pool()):
            return record.pull(cotangent, states, shadows)

    return result, pullback


def jvp(function: Function, primals: Sequence[object], tangents: Sequence[object]) -> tuple[object, object]:
    if not isinstance(primals, tuple | list) or not isinstance(tangents, tuple | list):
        refuse("lw.jvp takes its primals and tangents as two tuples", "write lw.jvp(f, (x,), (dx,))")
    if is_tracked(tangents):
        refuse_nesting()
    with _closing(trace := Tangents()):
        call, what = Call(trace, tuple(primals)), "The tuple of tangents"
        for end, (_, given) in zip(call.inputs.ends, paired(tuple(primals), tuple(tangents), what), strict=True):
            if isinstance(end, Number) and end.node and given is not None:
                end.node.tangent = as_number(given, what)
            elif isinstance(end, Floats) and given is not None:
                array = as_array(given, end.layout.shape, end.layout.dtype, what)
                hidden(lambda: moves.copy(trace.shadows.view(end.shadow, end.layout), array))  # noqa: B023
        result = call.run(function)

        def tangent(end: Number | Floats) -> object:
            if isinstance(end, Number):
                return end.kind(end.node.tangent if end.node else 0.0)
            if end.shadow is None:
                return end.give(moves.copied(np.zeros(end.layout.shape, end.layout.dtype), device_for(leaves(result))))
            return end.give(moves.copied(trace.shadows.view(end.shadow, end.layout), end.shadow.room.device))

        return call.plain(result), hidden(call.ends_of(result).filled, tangent)


@contextlib.contextmanager
def _closing(trace: Trace | None, *pools: Pool) -> Iterator[None]:
    """Frees what was kept, which a traceback or a stray tracked number would hold."""
    try:
        yield
    except BaseException as error:
        for pool in pools:
            pool.clear()
        if isinstance(error, Error | KeyboardInterrupt):
            hide_own_frames(error)
        raise
    finally:
        if trace is not None:
            trace.clear()
            trace.end_loans(trace.loans.open)


def _take_spare() -> tuple[Pool, Pool]:
    try:
        return _spare.popitem()[1][:2]
    except KeyError:
        return Pool(), Pool()


def _cap(memory: int | None, args: tuple[object, ...]) -> int:
    return device_for(leaves(args)).global_memory // _SHARE_OF_MEMORY if memory is None else memory


def _places(argnums: int | tuple[int, ...], count: int) -> list[int]:
    places = [argnums] if isinstance(argnums, int) else argnums
    if not all(-count <= place < count for place in places):
        refuse(f"argnums={argnums} chooses among {count} positional arguments", "pass the chosen ones by position")
    return [place % count for place in places]


def _check_floats(call: Call, chosen: Sequence[int], primals: tuple[object, ...]) -> None:
    ends = iter(call.inputs.ends)
    for place, value in zip(chosen, primals, strict=True):
        if [next(ends) for _ in leaves(value)] == [None] and members(value) is None:
            refuse(
                f"Argument {place} is {described(value)}, which has no gradient",
                "pass floats, arrays of them, or tuples, lists, dicts or dataclasses of those",
            )


def _real_scalar(value: object) -> object:
    if isinstance(value, Array | np.ndarray) and value.shape == () and value.dtype.kind == "f":
        return value[()]
    if not is_float(value):
        refuse(
            f"The function gives {described(value)}, and a gradient is of one real number",
            "reduce it to a float, as with lw.reduce, or use lw.vjp",
        )
    return value
