"""Describes a call that has been bound, so that native code can recognise each one like it and take it apart."""

import operator
from typing import cast

from lanewise.drivers.host.launcher import Description, Steps
from lanewise.ir import ArraySpec, ScalarSpec
from lanewise.runtime.binding.arguments import Binding
from lanewise.runtime.binding.description import SIZE, Describer
from lanewise.runtime.binding.work import Inputs
from lanewise.runtime.kernel.definition import Kernel
from lanewise.targets.call import TypedKernel

from .operation import Call, Operation
from .outputs import AnyArray, Out


class CallDescriber(Describer):
    """It checks what a launch's does, but of an array only the type."""

    def __init__(self, kernel: Kernel, inputs: Inputs, binding: Binding) -> None:
        self._steps, self._binding, self._localise, self._leaves = Steps(), binding, kernel._origin.localise, []
        self._typed = typed = cast(TypedKernel, binding.kernel)
        self._add_sizes(inputs)
        self._size = self._steps.tuple_of(self._axes(SIZE, inputs.size))
        sources = self._add_sources(kernel, len(inputs.args))
        for source, argument, spec in zip(sources, binding.arguments, typed.signature.arguments, strict=True):
            self._add_argument(source, argument, spec)

    def call(self, operation: Operation) -> Description:
        """It gives what `read_call` does."""
        steps, leaves = self._watching(True), self._leaves
        places = operation.zeros, operation.numbers, operation.inputs
        shapes, numbers, inputs = (steps.tuple_of([leaves[place] for place in each]) for each in places)
        fields = steps.tuple_of([steps.constant(operation), self._size, shapes, numbers])
        call = steps.call(tuple.__new__, steps.constant(Call), fields)
        return steps.finish(operator.itemgetter(slice(None)), steps.tuple_of([call, inputs]))

    def _convert(self, source: int, given: object, spec: ScalarSpec) -> bool:
        return False

    def _add_leaves(self, source: int, spec: ArraySpec, value: AnyArray) -> list[int]:
        steps = self._steps
        steps.expect_equal(steps.attribute(source, "dtype"), value.dtype)
        steps.expect_equal(steps.call(len, shape := steps.attribute(source, "shape")), spec.ndim)
        self._add_lengths(source, spec)
        if type(value) is Out:
            steps.expect_type(start := steps.attribute(source, "source"), type(value.source))
            return [shape if value.source is None else start]
        if not spec.ndim and hasattr(value, "weak_type"):
            steps.expect_equal(steps.attribute(source, "weak_type"), value.weak_type)
        return [source]
