"""The kernel behind `lw.Array.astype`, and the rules for `lw.Array.view`."""

import numpy as np

from lanewise.errors import CompileError, LaunchError
from lanewise.language.ids import global_id
from lanewise.runtime.kernel.axes import MAX_AXES
from lanewise.runtime.kernel.definition import kernel
from lanewise.runtime.schedule.queue import Queue

from . import layout
from .view import DType, NumpyArray, View


@kernel(checked=False)
def _cast_elements(destination: NumpyArray, source: NumpyArray) -> None:
    element = source[global_id()]
    destination[global_id()] = element if destination.dtype.names else element.astype(destination.dtype)


def settled(source: DType, wanted: DType) -> DType:
    """`wanted`, with the unit of time that NumPy would give it."""
    if source.kind == "c" and wanted.kind not in "cb":
        raise LaunchError(f"Converting {source} to {wanted} would lose a part; view it as floats, and take one.")
    try:
        return np.empty(0, source).astype(wanted).dtype
    except (TypeError, ValueError, OverflowError) as error:
        raise LaunchError(f"An array of {source} cannot become {wanted}: {error}") from None


def cast(queue: Queue, destination: View, source: View) -> None:
    """Waits. It converts as a kernel does, so every device gives the same bits."""
    if source.ndim > MAX_AXES:
        for place in range(source.shape[0]):
            cast(queue, *(view._view(*layout.index(view, place)) for view in (destination, source)))
        return
    try:
        queue.launch(_cast_elements, source.shape, destination, source).wait()
    except CompileError:
        raise LaunchError(
            f"An lw.Array of {source.dtype} cannot become {destination.dtype}; convert its to_numpy() instead."
        ) from None


def viewed(array: View, dtype: DType) -> tuple[layout.Shape, layout.Shape]:
    """The shape and strides of the same bytes as `dtype`. As in NumPy, another size changes the last axis."""
    old, new = array.dtype.itemsize, dtype.itemsize
    if old == new:
        return array.shape, array.strides
    if not array.shape or (array.strides[-1] != old and array.shape[-1] != 1 and array.size):
        raise LaunchError(
            f"To be viewed as {dtype}, which has another size, an array needs a contiguous last axis; copy it first."
        )
    length, rest = divmod(array.shape[-1] * old, new)
    if rest:
        raise LaunchError(
            f"The last axis has {array.shape[-1] * old} bytes, which make no whole number of {dtype}; slice it."
        )
    return (*array.shape[:-1], length), (*array.strides[:-1], new)
