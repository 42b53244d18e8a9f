"""Lets native code repeat a small call of the library's, where Python would take longer than the work."""

import functools
import operator
from collections.abc import Callable, Hashable
from typing import NamedTuple, cast

import numpy as np

from lanewise.drivers.host.launcher import Description, Steps, follower
from lanewise.language.tracking import TRACES

from .kernel.definition import Kernel
from .memory.view import NumpyArray, is_same_view

_KEY, _INPUTS = range(2)
_MOST_CALLS = 16
_MOST_ELEMENTS = 2**17


class Launch(NamedTuple):
    kernel: Kernel
    size: object
    args: tuple[object, ...]
    group_size: object


class Repeats:
    """Of one function. A call can be repeated if all that it did was one launch, on the default device, of this kind:

    its last arguments are the call's inputs, perhaps reshaped; every other array is new; and the rest follow from the
    key, the inputs' types and the arrays' layouts.
    """

    __slots__ = ("_descriptions", "_seen", "run")

    def __init__(self) -> None:
        self._descriptions: list[Description] = []
        self.run: Callable[[Hashable, tuple[object, ...], None, None, None], object] = lambda *_: False
        """Takes the key and the inputs. Gives the result, with a scalar for an array without axes; or else False.

        The caller then makes the call in full, which also raises any fault.
        """
        self._seen = functools.lru_cache(_MOST_CALLS)(lambda *_: set[bool]())

    def remember(self, key: Hashable, inputs: tuple[object, ...], launch: Launch, result: object) -> None:
        """`result` is a new array or a tuple of them. Only a call that comes twice is worth describing."""
        own = len(launch.args) - len(inputs)
        is_new = all(type(a) is np.ndarray and a.ndim for a in result) if type(result) is tuple else _has_arrays(result)
        if not is_new or not all(map(_stands_for, launch.args[own:], inputs)):
            return
        kinds: tuple[object, ...] = tuple(a.shape if type(a) is np.ndarray else type(a) for a in inputs)
        seen = self._seen(key, launch.kernel, kinds)
        if not seen:
            seen.add(True)
        elif (description := _Writer().describe(key, inputs, launch, result)) is not None:
            self._descriptions = [description, *self._descriptions[: _MOST_CALLS - 1]]
            self.run = follower(self._descriptions)


def _stands_for(argument: object, given: object) -> bool:
    if type(argument) is not np.ndarray or type(given) is not np.ndarray:
        return argument is given and not hasattr(given, "__dlpack__")
    if argument.size != given.size or argument.dtype != given.dtype or given.size > _MOST_ELEMENTS:
        return False
    return argument is given or is_same_view(argument, given.reshape(argument.shape))


class _Writer:
    def __init__(self) -> None:
        self._steps = Steps()
        self._made: dict[int, int] = {}
        self._is_faithful = True

    def describe(self, key: Hashable, inputs: tuple[object, ...], launch: Launch, result: object) -> Description | None:
        steps, own = self._steps, len(launch.args) - len(inputs)
        steps.expect_answer(False, operator.truth, steps.constant(TRACES))  # A gradient has to see each launch.
        steps.expect_equal(_KEY, key)
        sources = steps.items(_INPUTS, len(inputs))
        for source, given in zip(sources, inputs, strict=True):
            self._expect_like(source, given)
        passed = map(self._reshaped, sources, inputs, launch.args[own:])
        args = steps.tuple_of([*map(self._new, launch.args[:own]), *passed])
        kernel, size, group_size, none = map(steps.constant, (launch.kernel, launch.size, launch.group_size, None))
        steps.expect_answer(True, operator.call, steps.attribute(kernel, "_follow"), size, args, group_size, none, none)
        if isinstance(result, np.ndarray) and not result.ndim:
            description = steps.finish(operator.itemgetter(()), self._new(result))
        else:
            description = steps.finish(operator.itemgetter(0), steps.tuple_of([self._new(result)]))
        return description if self._is_faithful else None

    def _expect_like(self, source: int, given: object) -> None:
        steps = self._steps
        steps.expect_type(source, type(given))
        if type(given) is np.ndarray:
            for name in ("shape", "dtype", "strides")[: 3 if given.ndim > 1 else 2]:
                steps.expect_equal(steps.attribute(source, name), getattr(given, name))

    def _reshaped(self, source: int, array: object, view: object) -> int:
        if not isinstance(view, np.ndarray) or view.shape == cast(NumpyArray, array).shape:
            return source
        return self._steps.call(operator.methodcaller("reshape", view.shape), source)

    def _new(self, value: object) -> int:
        steps = self._steps
        if not _has_arrays(value):
            return steps.constant(value)
        if not isinstance(value, np.ndarray):
            return steps.tuple_of([self._new(part) for part in value])  # type: ignore[attr-defined]
        whole = value if value.base is None else value.base
        self._is_faithful &= whole.flags.c_contiguous and _stands_for(value, whole)
        if id(whole) not in self._made:
            self._made[id(whole)] = steps.call(np.empty, steps.constant(whole.shape), steps.constant(whole.dtype))
        return self._reshaped(self._made[id(whole)], whole, value)


def _has_arrays(value: object) -> bool:
    return type(value) is np.ndarray or (type(value) is tuple and any(map(_has_arrays, value)))
