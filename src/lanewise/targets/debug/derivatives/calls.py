"""`lw.grad` and its kin, inside a kernel."""

import functools
import inspect
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from lanewise.errors import GradientError
from lanewise.language.derivatives import CustomVjp, Function, Gradient, Pullback
from lanewise.language.hints import Number
from lanewise.targets.debug.arrays import KernelArray, as_array, copied, new_array, spread
from lanewise.targets.debug.running import call, running_item
from lanewise.targets.debug.structures import leaves, mapped

from .tape import Tape, cast, innermost, is_inexact, plain


class TapeDifferentiator:
    """Implements `language.derivatives.Differentiator`."""

    def gradient(self, gradient: Gradient, args: tuple[object, ...], keywords: dict[str, object]) -> object:
        places = np.atleast_1d(gradient.argnums).tolist()
        tape, given = Tape(), list(args)
        for place in set(places):
            given[place] = _each_float(tape.record, args[place])
        result = call(gradient.function, *given, **keywords)
        slopes = _pullback(tape, [given[place] for place in places], result[0] if gradient.has_aux else result, 1.0)
        slope = slopes[0] if isinstance(gradient.argnums, int) else slopes
        value = _each_float(tape.peeled, result)
        return (value, slope) if gradient.gives_value else (slope, value[1]) if gradient.has_aux else slope

    def vjp(self, function: Function, primals: tuple[object, ...], memory: int | None) -> tuple[object, Pullback]:
        tape = Tape()
        inputs = _each_float(tape.record, primals)
        result = call(function, *inputs)
        return _each_float(tape.peeled, result), functools.partial(_pullback, tape, inputs, result)

    def jvp(self, function: Function, primals: Sequence[object], tangents: Sequence[object]) -> tuple[object, object]:
        tape = Tape(is_forward=True)
        inputs = _each_float(tape.record, tuple(primals))
        seeds = _paired(inputs, tuple(tangents))
        result = call(function, *inputs)
        return _each_float(tape.peeled, result), _shaped_like(result, tape.forward(seeds, _floats(result)))

    def custom(self, rule: CustomVjp[..., object], args: tuple[object, ...], keywords: dict[str, object]) -> object:
        args = _positional(rule.function, args, keywords)
        # Only an array with derivatives in its memory need be read.
        tape = innermost(_floats([leaf for (leaf,) in leaves(args) if getattr(leaf, "traces", True)]))
        if tape is None:
            return call(rule.function, *args)
        if rule.forward is None or rule.backward is None:
            raise GradientError("this lw.custom_vjp has no rule: call its .defvjp(forward, backward)")
        backward, item, inner = rule.backward, running_item(), _each_float(tape.peeled, args)
        result, kept = self.custom(rule, inner, {}), call(rule.forward, *inner)[1]
        if any(map(tape.holds, _floats((result, kept)))):
            raise GradientError("a lw.custom_vjp uses a differentiated value that is no argument: pass it as one")
        model, kept, args = mapped(copied, (result, kept, args))

        def pullback(cotangents: list[Number]) -> list[Number]:
            # A launch's tape is walked when its items have ended.
            pairs = item.perform(lambda: _paired(args, call(backward, kept, _shaped_like(model, cotangents))))
            return [slope for _, slope in pairs]

        traced = iter(tape.record_custom(_floats(args), _floats(result), pullback))
        return _each_float(lambda _: next(traced), result)

    def stop_gradient(self, value: object) -> object:
        return _each_float(plain, value)


def _positional(function: Function, args: tuple[object, ...], keywords: dict[str, object]) -> tuple[object, ...]:
    bound = inspect.signature(function).bind(*args, **keywords)
    bound.apply_defaults()
    return bound.args


def _pullback(tape: Tape, inputs: Sequence[object], result: object, cotangent: object) -> tuple[object, ...]:
    return tuple(_shaped_like(inputs, tape.backward(_paired(result, cotangent), _floats(inputs))))


def _holds_floats(leaf: object) -> bool:
    return is_inexact(np.zeros((), leaf.dtype)[()] if isinstance(leaf, KernelArray | np.ndarray) else leaf)


def _is_array(leaf: object) -> bool:
    return isinstance(leaf, KernelArray | np.ndarray)


def _each_float(change: Callable[[Number], Number], value: object) -> Any:
    def changed(leaf: object) -> object:
        return copied(as_array(leaf) if _is_array(leaf) else leaf, change) if _holds_floats(leaf) else leaf

    return mapped(changed, value)


def _floats(value: object) -> list[Number]:
    return [number for number, _ in _paired(value, None)]


def _paired(value: object, derivative: object) -> list[tuple[Number, Number]]:
    """Each float in `value`, with the same one of `derivative`, where None stands for zeros."""
    pairs: list[tuple[Number, Number]] = []
    for leaf, other in leaves(value, derivative):
        if _holds_floats(leaf):
            shape = leaf.shape if _is_array(leaf) else ()
            pairs += zip(spread(leaf, shape), spread(0.0 if other is None else other, shape), strict=True)
    return pairs


def _shaped_like(model: object, numbers: Iterable[Number]) -> Any:
    """The structure, shapes and types of `model`, with None for what is not a float."""
    rest = iter(numbers)

    def filled(leaf: Number) -> object:
        if not _holds_floats(leaf):
            return None
        if _is_array(leaf):
            return new_array(itertools.islice(rest, leaf.size), leaf.shape, leaf.dtype)
        return cast(type(plain(leaf)), next(rest))

    return mapped(filled, model)
