"""Runs a vectorized function as an operation of PyTorch or JAX, whose arrays may have no memory and symbolic shapes."""

import functools
import itertools
import math
from collections.abc import Sequence
from types import ModuleType
from typing import NamedTuple, TypeVar

import numpy as np

from lanewise.frameworks.libraries import library_of
from lanewise.frameworks.outputs import AnyArray, Out, numpy_type
from lanewise.frameworks.recognition import translation_for
from lanewise.frameworks.symbols import SYMBOLS
from lanewise.ir.forms import Group, Leaf, Unfit
from lanewise.library.nests import Nest
from lanewise.runtime.device import DeviceChoice, device
from lanewise.runtime.job import job_for, job_on
from lanewise.runtime.memory.creation import asarray
from lanewise.runtime.memory.layout import Shape
from lanewise.runtime.schedule.queue import Queue
from lanewise.targets.call import TypedKernel

from .planning import Call, Outline, Plan, Spelling, is_number, leaves_of
from .running import run

_Made = TypeVar("_Made")
_Kinds = tuple[tuple[object, Shape] | bool, ...]
"""Each array's dtype and shape, and of any other value whether it is a number."""


class _Application(NamedTuple):
    plan: Plan
    outs: Sequence[Out]
    shapes: Sequence[Shape]
    """Of the results."""
    is_tuple: bool


def apply_in(framework: ModuleType, spelling: Spelling, given: tuple[object, ...]) -> AnyArray:
    values, kinds = zip(*map(_take, spelling.names, given, spelling.are_constants), strict=True)
    call, samples = _remembered(_broadcast, spelling, kinds)
    mapping = spelling.mapping(tuple([None if sample is None else () for sample in samples]))
    typed = translation_for(spelling.asker, (mapping, *[s or value for s, value in zip(samples, values, strict=True)]))
    if (application := _remembered(_applied, spelling, kinds, typed)) is None:
        fixed = call._replace(cores=[tuple(map(int, core)) for core in call.cores], lengths=dict(call.lengths))
        application = _application(call, spelling.results(fixed, values, "cpu")[0])
    plan, outs, shapes, is_tuple = application
    args = (*plan.constants, *outs, *map(_reshaped, values, plan.input_shapes))
    results = tuple(map(_reshaped, framework.apply(plan.kernel, plan.size, args, None), shapes))
    return results if is_tuple else results[0]


def run_for(
    framework: ModuleType, spelling: Spelling, given: tuple[object, ...], where: DeviceChoice, queue: Queue | None
) -> AnyArray:
    """On a device or queue of the caller's choice, which makes it a launch that the framework does not see."""
    if queue is None and framework.lives_on(given, device(where)):
        return apply_in(framework, spelling, given)
    there = job_for(queue, where, ()).device
    values = (asarray(value, device=there) if library_of([value]) else value for value in given)
    result = run(spelling, tuple(values), None, where, queue)[1]
    return tuple(map(framework.from_dlpack, result)) if isinstance(result, tuple) else framework.from_dlpack(result)


def _take(name: str, value: AnyArray, is_constant: bool) -> tuple[object, tuple[object, Shape] | bool]:
    if is_number(value) or type(value) in SYMBOLS:
        return value, True
    if is_constant:
        return value, False
    if not library_of((value,)):
        if (array := job_on(None, device("cpu")).array_in(name, value)) is None:
            return value, False
        value = np.asarray(array)
    return value, (value.dtype, value.shape)


def _remembered(function: "functools._lru_cache_wrapper[_Made]", *args: object) -> _Made:
    try:
        hash(args)
    except TypeError:  # A length is a symbol.
        return function.__wrapped__(*args)
    return function(*args)


@functools.lru_cache(maxsize=256)
def _broadcast(spelling: Spelling, kinds: _Kinds) -> tuple[Call, list[Out | None]]:
    """The call, and for each array what stands for one of its elements."""
    arrays = [
        None if isinstance(kind, bool) else Outline(numpy_type(kind[0], name), tuple(kind[1]), ())
        for name, kind in zip(spelling.names, kinds, strict=True)
    ]
    call = spelling.broadcast([0 if kind is True else None for kind in kinds], arrays)
    return call, [array and Out((1, *core), array.dtype) for array, core in zip(arrays, call.cores, strict=True)]


@functools.lru_cache(maxsize=256)
def _applied(spelling: Spelling, kinds: _Kinds, typed: TypedKernel) -> _Application | None:
    """None if it takes the call's numbers to tell the results' shapes."""
    call = _remembered(_broadcast, spelling, kinds)[0]
    form = spelling.declared(call, typed.announced or Unfit("nothing"))
    return None if form is None else _application(call, form)


def _application(call: Call, form: Leaf | Group) -> _Application:
    leaves = leaves_of(form)
    plan = call.spelling.plan_over(_dense_nest(call), call, leaves)
    outs = [Out(shape, leaf.dtype) for shape, leaf in zip(plan.result_shapes, leaves, strict=True)]
    return _Application(plan, outs, [call.shape + leaf.shape for leaf in leaves], isinstance(form, Group))


def _dense_nest(call: Call) -> Nest:
    """Merges neighbouring axes along which the same arrays are broadcast."""
    loops = [a.shape[: len(a.shape) - len(core)] for a, core in zip(call.arrays, call.cores, strict=True) if a]

    def movers(axis: int) -> list[bool]:
        return [bool(-axis <= len(loop) and loop[axis] != 1) for loop in loops]

    axes = [axis for axis in range(-len(call.shape), 0) if call.shape[axis] != 1]
    merged = [(math.prod(call.shape[k] for k in run), moves) for moves, run in itertools.groupby(axes, movers)]
    moving = (tuple(axis for axis, (_, moves) in enumerate(merged) if moves[k]) for k in range(len(loops)))
    return Nest(tuple(length for length, _ in merged) or (1,), tuple(moving))


def _reshaped(array: AnyArray, shape: Shape | None) -> AnyArray:
    return array if shape is None or (array.ndim == len(shape) and array.shape == shape) else array.reshape(shape)
