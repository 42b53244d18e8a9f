"""Takes a launch apart without running it: its translation, its device, and its arrays and numbers in one tuple."""

import functools
from typing import cast

from lanewise.ir import ScalarSpec
from lanewise.runtime.device import Device
from lanewise.runtime.kernel.definition import Kernel
from lanewise.runtime.kernel.launchable import Launchable
from lanewise.targets.call import TypedKernel

from .description import Describer, follow, follower
from .path import bind_launch, unsteady
from .work import Inputs

Flat = tuple[tuple[TypedKernel, Device], tuple[object, ...]]
"""The leaves are those of `Signature.leaves`: NumPy arrays, views, and numbers that are converted but still tracked."""


def flatten(kernel: Kernel, size: object, args: tuple[object, ...], group: object, asked: object, line: object) -> Flat:
    """It raises and warns as the launch would. Native code knows a launch like an earlier one."""
    questions = kernel._flattenings or kernel._stand_in()._flattenings
    found: object = questions and questions._follow(size, args, group, asked, line)
    return cast(Flat, found or _bind_and_flatten(kernel, Inputs(size, args, group, asked, line)))  # type: ignore[arg-type]


def _bind_and_flatten(kernel: Kernel, inputs: Inputs) -> object:
    launchable, device, binding = bind_launch(kernel, inputs)
    flattener = _Flattener(launchable, inputs, binding, device, may_read=False)
    question = functools.partial(flattener.question, (cast(TypedKernel, binding.kernel), device))
    if not (found := follow(question(watches=False), inputs)):
        raise unsteady()
    launchable._flattenings = launchable._flattenings or Launchable()
    launchable._flattenings._remember(question(watches=True), follower)
    return found


class _Flattener(Describer):
    def question(self, answer: tuple[TypedKernel, Device], watches: bool) -> tuple[bytes, object]:
        steps = self._asking(watches)
        return steps.finish(_pair, steps.constant(answer), steps.tuple_of(self._leaves))

    def _convert(self, source: int, given: object, spec: ScalarSpec) -> bool:
        return False  # That would give only the bits.


def _pair(first: object, second: object) -> tuple[object, object]:
    return first, second
