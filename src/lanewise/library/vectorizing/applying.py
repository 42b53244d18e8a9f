"""Runs a vectorized function as an operation of PyTorch or JAX, whose arrays may have no memory and symbolic shapes."""

import functools
import itertools
import math
import operator
from collections.abc import Sequence
from types import ModuleType
from typing import Any, NamedTuple, cast

import numpy as np

from lanewise.frameworks.libraries import library_of
from lanewise.frameworks.outputs import AnyArray, Out, numpy_type
from lanewise.frameworks.recognition import bind_outlines, known_call
from lanewise.frameworks.symbols import SYMBOLS, constant_for
from lanewise.ir.forms import Group, Unfit
from lanewise.library.nests import Nest
from lanewise.runtime.device import DeviceChoice, device
from lanewise.runtime.job import job_for, job_on
from lanewise.runtime.memory.creation import asarray
from lanewise.runtime.memory.layout import Shape
from lanewise.runtime.schedule.queue import Queue
from lanewise.targets.call import TypedKernel

from .planning import Call, Plan, Sketch, Spelling, is_number, leaves_of
from .running import run

_Kinds = tuple[tuple[object, Shape] | bool, ...]
"""Each array's dtype and shape, and of any other value whether it is a number."""


class _Application(NamedTuple):
    plan: Plan
    leading: tuple[object, ...]
    """The arguments before the inputs."""
    reshapings: Sequence[Shape | None]
    shapes: Sequence[Shape]
    """For the inputs, and for the results. Each is empty if it would change nothing."""
    is_tuple: bool


def apply_in(framework: ModuleType, spelling: Spelling, given: tuple[AnyArray, ...]) -> AnyArray:
    """If a plan's kernel knows the arguments, then nothing has changed that the results' types depend on."""
    forms: list[Any] = [(kind, x.dtype, x.shape) if hasattr(kind := type(x), "__dlpack__") else kind for x in given]
    try:
        latest = _latest(spelling, *forms)
    except TypeError:  # A length is a symbol.
        latest = []
    if latest:
        plan, leading, reshapings, shapes, is_tuple = latest[0]
        args = leading + (tuple(map(_reshaped, given, reshapings)) if reshapings else given)
    if not (latest and known_call(plan.kernel, plan.size, args, None)):
        values, kinds = zip(*map(_take, spelling.names, given, spelling.are_constants), strict=True)
        application, is_settled = _plan(spelling, values, kinds)
        latest[:] = [application] * (is_settled and all(map(operator.is_, values, given)))
        plan, leading, _, shapes, is_tuple = application
        args = leading + tuple(map(_reshaped, values, plan.input_shapes))
    results = framework.apply(plan.kernel, plan.size, args, None)
    if shapes:
        results = list(map(_reshaped, results, shapes))
    return tuple(results) if is_tuple else results[0]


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
    if is_constant or not library_of((value,)):
        if (is_one := is_number(value) or type(value) in SYMBOLS) or is_constant:
            return value, is_one
        if type(value) is np.ndarray:
            return value, (value.dtype, value.shape)
        if (array := job_on(None, device("cpu")).array_in(name, value)) is None:
            return value, False
        value = np.asarray(array)
    return value, (value.dtype, value.shape)


@functools.lru_cache(maxsize=256)
def _latest(spelling: Spelling, *forms: object) -> list[_Application]:
    return []


def _plan(spelling: Spelling, values: Sequence[object], kinds: _Kinds) -> tuple[_Application, bool]:
    """And whether it suits calls with other numbers."""
    arrays = [
        None if isinstance(kind, bool) else Sketch(numpy_type(kind[0], name), tuple(kind[1]), ())
        for name, kind in zip(spelling.names, kinds, strict=True)
    ]
    call = spelling.broadcast([0 if kind is True else None for kind in kinds], arrays)
    mapping = spelling.mapping(tuple(array and () for array in arrays))
    samples = (Out((1, *core), a.dtype) if a else x for x, a, core in zip(values, arrays, call.cores, strict=True))
    typed = cast(TypedKernel, bind_outlines(spelling.asker, (1,), (mapping, *samples), None).kernel)
    declared = spelling.declared(call, typed.announced or Unfit("nothing"))
    form = declared or spelling.results(call._replace(cores=constant_for(call.cores)), values, "cpu")[0]
    leaves = leaves_of(form)
    plan = spelling.plan_over(_dense_nest(call), call, leaves)
    outs = (Out(shape, leaf.dtype) for shape, leaf in zip(plan.result_shapes, leaves, strict=True))
    shapes = [call.shape + leaf.shape for leaf in leaves]
    reshapings = () if all(map(_is_same, (a and a.shape for a in arrays), plan.input_shapes)) else plan.input_shapes
    shapes *= not all(map(_is_same, shapes, plan.result_shapes))
    return _Application(plan, (*plan.constants, *outs), reshapings, shapes, type(form) is Group), declared is not None


def _dense_nest(call: Call) -> Nest:
    """Merges neighbouring axes along which the same arrays are broadcast."""
    loops = [a.shape[: len(a.shape) - len(core)] for a, core in zip(call.arrays, call.cores, strict=True) if a]

    def movers(axis: int) -> list[bool]:
        return [bool(-axis <= len(loop) and loop[axis] != 1) for loop in loops]

    axes = [axis for axis in range(-len(call.shape), 0) if call.shape[axis] != 1]
    merged = [(math.prod(call.shape[k] for k in run), moves) for moves, run in itertools.groupby(axes, movers)]
    merged = merged or [(1, [True] * len(loops))]  # A batch of such calls can then be one launch.
    moving = (tuple(axis for axis, (_, moves) in enumerate(merged) if moves[k]) for k in range(len(loops)))
    return Nest(tuple(length for length, _ in merged), tuple(moving))


def _reshaped(array: AnyArray, shape: Shape | None) -> AnyArray:
    return array if shape is None or _is_same(array.shape, shape) else array.reshape(shape)


def _is_same(a: Shape | None, b: Shape | None) -> bool:
    """Comparing symbols would make a trace depend on the answer, so the numbers of axes come first."""
    return len(a or ()) == len(b or ()) and a == b
