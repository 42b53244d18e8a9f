"""Hands an array's memory to other libraries, behind the work that is pending on it."""

import inspect
from typing import Literal

import numpy as np

from lanewise.language.tracking import watching
from lanewise.runtime.device import Device, device
from lanewise.runtime.memory import layout
from lanewise.runtime.memory.view import NumpyArray, View, numpy_at
from lanewise.runtime.schedule.queue import blocking_queue
from lanewise.runtime.schedule.task import Task, nothing
from lanewise.runtime.schedule.worker import ORDER

from . import dlpack, imports

_DO_NOT_WAIT = -1
_Pair = tuple[int, int]


def host_of(array: View) -> Device:
    """A device whose blocking queue runs on the host."""
    return array.device if array.device._gpu is None else device("cpu")


def settle(array: View, opens: bool = False) -> None:
    """Waits until the caller may read and write the array, and delivers the faults of the work that it waited for."""
    blocking_queue(host_of(array))._timeline.submit(Task(nothing, writes=[array._allocation], opens=opens)).wait()


def to_numpy(array: View) -> NumpyArray:
    result = np.empty(array.shape, array.dtype, order_of(array))
    blocking_queue(host_of(array)).copy(result, array).wait()
    return result


def order_of(array: layout.Strided) -> Literal["C", "F"]:
    return "F" if layout.is_contiguous(array, "F") and not layout.is_contiguous(array, "C") else "C"


def can_share_with_host(array: View) -> bool:
    return array._allocation.host is not None and array.memory != "shared" and not _is_for_jax()


def share_with_host(array: View) -> NumpyArray:
    settle(array)
    _give_away(array)
    return array._on_host().view()


def native(array: View) -> object:
    if array.memory == "shared":
        return None
    if can_share_with_host(array):
        return share_with_host(array)
    settle(array)
    _give_away(array)
    gpu = array.device._gpu
    assert gpu is not None
    low, count = layout.extent(array)
    return gpu.backend.native_memory((array._allocation.blocks[gpu].memory, array._offset + low), count, array)


def dlpack_device(array: View) -> tuple[int, int]:
    gpu = array.device._gpu
    return gpu.backend.dlpack_device if gpu is not None and array._allocation.host is None else (dlpack.CPU, 0)


def to_dlpack(
    array: View, stream: int | None, max_version: _Pair | None, dl_device: _Pair | None, copy: bool | None
) -> object:
    own = dlpack_device(array)
    wanted = own if dl_device is None else (int(dl_device[0]), int(dl_device[1]))
    if wanted == (dlpack.CPU, 0):
        if stream not in (None, _DO_NOT_WAIT):
            raise BufferError(f"stream={stream!r} must be None for memory on the host.")
        shares = can_share_with_host(array) and not copy
        if not shares and copy is False:
            raise BufferError(f'"{array.memory}" memory of {array.device.id} can be exported here only as a copy.')
        values = share_with_host(array) if shares else to_numpy(array)
        return dlpack.write(values, max_version, wanted, copied=not shares)
    if wanted != own or own[0] != dlpack.CUDA:
        raise BufferError(f"An array on {array.device.id} cannot go to DLPack device {wanted}; use its to_numpy().")
    if not (stream is None or (isinstance(stream, int) and (stream > 0 or stream == _DO_NOT_WAIT))):
        raise BufferError(f"stream={stream!r} must be a CUDA stream's handle, 1 for the default stream, or -1.")
    if copied := bool(copy) or _is_for_jax():
        source, array = array, View._new(array.shape, array.dtype, array.device, order=order_of(array))
        blocking_queue(array.device).copy(array, source).wait()
    if stream != _DO_NOT_WAIT:
        _hold_back(array, stream or 1)
    _give_away(array)
    layout_only = (array._address, array.shape, array.strides, array.dtype, array._readonly, array)
    return dlpack.write(numpy_at(*layout_only), max_version, own, copied)


def cuda_array_interface(array: View) -> dict[str, object]:
    gpu = array.device._gpu
    if gpu is None or array.device.backend != "cuda" or array.memory == "shared" or _is_for_jax():
        raise AttributeError(f'"{array.memory}" memory of {array.device.id} has no __cuda_array_interface__.')
    settle(array)
    _give_away(array)
    return {
        "version": 3,
        "data": (array._allocation.blocks[gpu].memory.address + array._offset if array.size else 0, array._readonly),
        "shape": array.shape,
        "strides": None if layout.is_contiguous(array, "C") else array.strides,
        "typestr": array.dtype.str,
        "descr": array.dtype.descr,
        "stream": None,
    }


def _hold_back(array: View, handle: int) -> None:
    """Puts the consumer's stream behind the array's pending work."""
    array._allocation.refuse_if_open()
    with ORDER:
        pending = list(array._allocation.uses.items())
    consumer = imports.stream_at(handle, array.device)
    for progress, ticket in pending:
        progress.hold_back(consumer, array.device._backend, ticket)


def _is_for_jax() -> bool:
    """JAX's arrays must never change, yet it shares any memory that it is given, and no protocol says who is asking."""
    frame = inspect.currentframe()
    while frame is not None and frame.f_globals is globals():
        frame = frame.f_back
    asker = frame and frame.f_back  # It called a method of the array, which called this module.
    return asker is not None and str(asker.f_globals.get("__name__")).partition(".")[0] == "jax"


def _give_away(array: View) -> None:
    for trace in watching():
        trace.note_use((), [array._allocation])
    array._allocation.is_ours = False
    if (lender := array._allocation.lender) is not None:
        lender.use(written=False)
    for block in array._allocation.blocks.values():
        block.exported = True
