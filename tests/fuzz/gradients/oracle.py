"""Runs a host function with every number of every launch on one tape of the `debug` device's."""

import contextlib
import contextvars
import functools
from unittest import mock

import numpy as np
import testing_devices

import lanewise as lw
from fuzz.oracle import program_of
from lanewise.frontend.translation import Reads
from lanewise.targets.debug import launch
from lanewise.targets.debug.arrays import KernelArray, as_array, copied, new_array, objects
from lanewise.targets.debug.derivatives.tape import Tape, Traced, imaginary_part, plain, real_part
from lanewise.targets.debug.hooks import Hooks
from lanewise.targets.debug.item import Item
from lanewise.targets.debug.run import Run
from lanewise.targets.debug.running import call
from lanewise.targets.debug.structures import leaves, mapped


@lw.kernel
def _keep_returned(function, out, *arguments):
    out[lw.global_id(0)] = function(*arguments)


class Oracle:
    """It stands for `lw` in the function, whose arrays are the kernels' own."""

    def __init__(self):
        self.tape, self.traces, self.inputs = Tape(), {}, []
        self._programs = {}
        self._item = Item(Run((1,), (1,), 1, (), (), Hooks(Reads()).runnable, None), (0,), {})

    def perform(self, work):
        with np.errstate(all="ignore"):
            return contextvars.copy_context().run(self._item.perform, work)

    def track(self, value):
        if not isinstance(value, np.ndarray):
            self.inputs.append(self.tape.record(value))
            return self.inputs[-1]
        array = self.held(value)
        for place in array.places():
            array.poke(place, self.track(value[place]))
        return value

    def held(self, value):
        return KernelArray(value, "an array", None, self.traces) if isinstance(value, np.ndarray) else value

    def derivatives(self, mode, results, direction):
        """The product with the Jacobian, and a bound on the sum of the sizes of its terms."""
        walk, seeds, wanted = self.tape.forward, self.inputs, numbers_of(results)
        if mode == "vjp":
            walk, seeds, wanted = self.tape.backward, wanted, seeds
        product = self.perform(lambda: walk(zip(seeds, direction, strict=True), wanted))
        with mock.patch.object(self.tape, "_steps", list(map(_with_sizes, self.tape._steps))):
            bound = self.perform(lambda: walk(zip(seeds, abs(direction), strict=True), wanted))
        return np.array(product, float), np.array(bound, float)

    def launch(self, kernel, size, *arguments, group_size=None, reduce=None):
        if reduce:
            returned = self.zeros_like(arguments[0])
            self.launch(_keep_returned, size, kernel.__wrapped__, returned, *arguments)
            return self.reduce(returned)
        bound = testing_devices.call_of(kernel, size, *mapped(_untraced, arguments), group_size=group_size)
        if bound.kernel not in self._programs:
            self._programs[bound.kernel] = program_of(bound.kernel)
        given = [leaf for (leaf,) in leaves(arguments) if not callable(leaf)]
        with mock.patch.object(launch, "watched", functools.partial(_with_traces, launch.watched, given)):
            return launch.Launch(bound, self._programs[bound.kernel]).run(None)

    def Queue(self):  # noqa: N802 - Lanewise's name
        return contextlib.nullcontext(self)

    def zeros_like(self, a):
        return as_array(np.zeros(a.shape, a.dtype))

    def asarray(self, a, copy):
        return copied(a)

    def stop_gradient(self, a):
        return copied(a, plain)

    def reduce(self, a, op=sum):
        return op(a.elements())

    def scan(self, a):
        return call(np.cumsum, a)

    def sort(self, a):
        return new_array(sorted(a.elements(), key=plain), a.shape, a.dtype)

    def vectorize(self, function):
        return functools.partial(call, function)


def numbers_of(values):
    """Their real numbers, in order."""
    return [part for value in values for number in objects(value).flat for part in _parts(number)]


def _parts(number):
    return (real_part(number), imaginary_part(number)) if np.iscomplexobj(plain(number)) else (number,)


def _untraced(leaf):
    return leaf.memory if isinstance(leaf, KernelArray) else plain(leaf)


def _with_traces(watched, given, *arguments):
    found = watched(*arguments)
    for leaf, own in zip(found, given, strict=True):
        if isinstance(own, KernelArray):
            leaf.traces = own.traces
    return [own if type(own) is Traced else leaf for leaf, own in zip(found, given, strict=True)]


def _with_sizes(step):
    """A partial derivative near 0, as of `tanh` far out, may have the error of a larger one."""
    if hasattr(step, "pullback"):
        return step._replace(pullback=lambda cotangents: list(map(abs, step.pullback(cotangents))))
    return step._replace(terms=[(operand, np.maximum(abs(partial), 0.1)) for operand, partial in step.terms])
