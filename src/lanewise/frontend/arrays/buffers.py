"""Makes the arrays that are not arguments: tables, and local and private memory."""

import math

import numpy as np
import numpy.typing as npt

from lanewise.frontend.context import Context
from lanewise.frontend.limits import MAX_LOCAL_BYTES, MAX_PRIVATE_BYTES
from lanewise.frontend.refusals import Refusal
from lanewise.frontend.values.classes import Array
from lanewise.frontend.values.kinds import DTYPES, Kind, kind_of_dtype, part_count
from lanewise.ir import I8, I16, I32, I64, U8, U16, U32, Buffer, Space, const, storage_type


def table_of(cx: Context, name: str, data: npt.NDArray[np.generic]) -> Array:
    kind = kind_of_dtype(data.dtype.newbyteorder("="))
    cells = np.array(data, DTYPES[kind], order="C").reshape(-1).view(storage_type(DTYPES[kind]).dtype)
    return _whole(cx, table_buffer(name, cells), kind, data.shape)


def table_buffer(name: str, cells: npt.NDArray[np.generic]) -> Buffer:
    """Integers are kept in the narrowest type that holds them, so that more tables fit in registers."""
    if cells.size == 0:
        cells = np.zeros(1, cells.dtype)
    if cells.dtype.kind in "iu":
        low, high = int(cells.min()), int(cells.max())
        fitting = (type.dtype for type in (U8, I8, U16, I16, I32, U32) if type.min <= low and high <= type.max)
        cells = cells.astype(next(fitting, cells.dtype))
    return Buffer(name, storage_type(cells.dtype), Space.TABLE, cells.size, cells)


def local_array(cx: Context, name: str, kind: Kind, shape: tuple[int, ...]) -> Array:
    """One allocation for each chain of calls, however often a loop goes through it."""
    cx.group_size()
    if math.prod(shape) * DTYPES[kind].itemsize > MAX_LOCAL_BYTES:
        raise Refusal(f"No device has the local memory for a shape of {shape}: use a smaller one.")
    key = "local", cx.frame.chain, cx.node, name, kind, shape
    return cx.once(key, lambda: _whole(cx, _buffer(name, kind, shape, Space.LOCAL), kind, shape))


def private_array(cx: Context, name: str, kind: Kind, shape: tuple[int, ...]) -> Array:
    buffer = _buffer(name, kind, shape, Space.PRIVATE)
    cx.private_buffers.append(buffer)
    total = sum(other.length * other.type.size for other in cx.private_buffers)
    if total > MAX_PRIVATE_BYTES:
        raise Refusal(
            f"The private arrays of a work-item take {total:,} bytes, and the limit is {MAX_PRIVATE_BYTES:,}: "
            "use smaller ones, or pass an array with a row for each item."
        )
    cx.emit("clear", attr=buffer)
    return _whole(cx, buffer, kind, shape)


def _buffer(name: str, kind: Kind, shape: tuple[int, ...], space: Space) -> Buffer:
    return Buffer(name, storage_type(DTYPES[kind]), space, max(math.prod(shape), 1) * part_count(kind))


def _whole(cx: Context, buffer: Buffer, kind: Kind, shape: tuple[int, ...]) -> Array:
    strides = tuple(const(I64, math.prod(shape[axis + 1 :]) * part_count(kind)) for axis in range(len(shape)))
    extents = tuple(const(I64, extent) for extent in shape)
    return Array(buffer.name, kind, (buffer,), cx.selector_of(buffer), const(I64, 0), extents, strides)
