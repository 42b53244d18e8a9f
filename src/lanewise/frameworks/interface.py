"""`lw.apply`, which hands each call to the library of its arrays. PyTorch's compiler traces the start of it."""

import functools
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from lanewise.errors import Error, LaunchError
from lanewise.language.tracking import TRACES, is_tracked, refuse_tracked
from lanewise.runtime.binding.adoption import device_for
from lanewise.runtime.binding.sizes import Size
from lanewise.runtime.kernel.definition import BoundKernel, Kernel, unbound
from lanewise.runtime.kernel.dynamo import is_dynamo_tracing
from lanewise.runtime.kernel.parameters import described
from lanewise.runtime.launch import launch
from lanewise.runtime.memory.array import Array
from lanewise.runtime.memory.creation import asarray, zeros
from lanewise.runtime.tracebacks import hide_own_frames

from .libraries import framework_among, library_of
from .outputs import AnyArray, Out, numpy_type
from .recognition import read_call


def apply(kernel: Kernel | BoundKernel, size: Size, *args: object, group_size: Size | None = None) -> Any:
    """A launch as a pure function. It gives the `lw.out` arguments as new arrays of the inputs' library.

    On PyTorch's and JAX's arrays it is an operation of theirs, which they can compile and differentiate.
    """
    if type(kernel) is BoundKernel:
        kernel, args = unbound(kernel, args)
    if not isinstance(kernel, Kernel):
        raise LaunchError(f"The kernel to apply is {described(kernel)}: pass a function under @lw.kernel first.")
    if is_dynamo_tracing():
        from .pytorch import dynamo

        return dynamo.trace(apply, (kernel, size, *args), {"group_size": group_size})
    try:
        framework = framework_among(args) or framework_among(read_call(kernel, size, args, group_size)[1])
        if TRACES and framework is not None:
            refuse_tracked(args)
        results = (_apply_plainly if framework is None else framework.apply)(kernel, size, args, group_size)
    except Error as error:
        hide_own_frames(error)
        raise
    return results[0] if len(results) == 1 else tuple(results)


def _apply_plainly(kernel: Kernel, size: Size, args: tuple[object, ...], group_size: Size | None) -> list[AnyArray]:
    """By calls that `lw.grad` can follow."""
    inputs = read_call(kernel, size, args, group_size)[1]
    library_of(inputs)
    model = _model_among(inputs)
    if is_tracked(args) and not isinstance(model, Array):  # Only an lw.Array can hold a derivative.
        model = zeros((), bool, device=device_for(inputs))
    new = functools.partial(_new, model)
    given = [new(value, f"args[{at}]") if type(value) is Out else value for at, value in enumerate(args)]
    launch(kernel, size, *given, group_size=group_size)
    return [array for array, value in zip(given, args, strict=True) if type(value) is Out]


def _model_among(inputs: Iterable[AnyArray]) -> AnyArray:
    """Memory that cannot move decides first."""
    return min(inputs, key=lambda array: (library_of([array]) is None, getattr(array, "memory", "device") != "device"))


def _new(model: AnyArray, marked: Out, name: str) -> AnyArray:
    dtype, source = numpy_type(marked.dtype, name), marked.source
    if isinstance(model, Array):
        if source is None:
            return zeros(marked.shape, dtype, device=model.device, memory=model.memory)
        return asarray(source, device=model.device, memory=model.memory, copy=True)
    if library_of([model]) != "cupy":
        return np.zeros(marked.shape, dtype) if source is None else np.array(source)
    cupy = sys.modules["cupy"]
    with model.device:
        return cupy.zeros(marked.shape, dtype) if source is None else cupy.array(source)
