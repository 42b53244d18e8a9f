"""Arrays that may change with no word to Lanewise. A trace copies each at every use, unless it is as it was."""

import numpy as np

from lanewise.runtime.device import Device
from lanewise.runtime.memory import layout
from lanewise.runtime.memory.view import Operand, View, bytes_under

from .stores import Layout, Room, Store, Window


def window_for_copies(array: Operand, device: Device) -> Window:
    """The array as its copies will lie."""
    (low, count), strides = layout.extent(array), array.strides
    if _is_sparse(array):
        low, count, strides = 0, array.nbytes, layout.dense_strides(array.shape, array.dtype.itemsize)
    home = array.device if isinstance(array, View) and array.memory == "device" else device
    store = Store(Room(home, "device", count), is_foreign=True)
    return Window(store, Layout(-low, array.shape, strides, array.dtype), 0, count)


def words_of(array: Operand) -> Operand:
    """What a copy is to hold."""
    if isinstance(array, View):
        low, count = layout.extent(array)
        dtype = np.dtype(np.uint8 if (array._address + low | count) % 4 else np.uint32)
        return array._view(low, (count // dtype.itemsize,), (dtype.itemsize,), dtype)
    span = bytes_under(np.ascontiguousarray(array) if _is_sparse(array) else array)
    words = span if span.size % 4 else span.view(np.uint32)
    return words if words.flags.aligned else span


def _is_sparse(array: Operand) -> bool:
    return not isinstance(array, View) and layout.extent(array)[1] > 2 * array.nbytes
