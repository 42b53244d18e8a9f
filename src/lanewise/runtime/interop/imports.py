"""Takes other libraries' arrays with no copy: by the buffer protocol, DLPack or the CUDA array interface."""

import contextlib
import functools
import types
from collections.abc import Mapping
from typing import Any, cast

import numpy as np

from lanewise.drivers.base import Memory, Stream
from lanewise.errors import Error, LaunchError
from lanewise.runtime.device import Device, cuda_driver, device
from lanewise.runtime.memory import layout
from lanewise.runtime.memory.allocation import Allocation
from lanewise.runtime.memory.gpu import Block
from lanewise.runtime.memory.view import NumpyArray, Operand, View, element_type, numpy_at

from . import columns, dlpack, pytorch

_REFUSALS = (AttributeError, BufferError, KeyError, RuntimeError, TypeError, ValueError)
_LEGACY_STREAM = 1
"""What both protocols call CUDA's stream 0, which they forbid."""
_LOWEST_ADDRESS = 2**16
"""Systems keep the pages below this empty, so an address there is a null pointer with an offset."""


def gpu_of(value: object, name: str) -> Device | None:
    """The GPU that holds a foreign array; None if it is on the host, or is no array."""
    if isinstance(value, np.ndarray | type):
        return None
    try:
        pytorch.check_meaning(value, name)
        if hasattr(value, "__dlpack_device__"):
            kind, number = map(int, value.__dlpack_device__())
            if kind in dlpack.HOST_TYPES:
                return None
            if kind not in (dlpack.CUDA, dlpack.CUDA_MANAGED):
                raise LaunchError(f"Argument `{name}` is on neither the host nor a CUDA device; copy it to the host.")
            return _cuda_device(number)
        interface = getattr(value, "__cuda_array_interface__", None)
        if interface is None:
            return None
        address = interface["data"][0]
        return device(f"cuda:{cuda_driver(device('cuda')).device_of_pointer(address)}" if address else "cuda")
    except _REFUSALS as error:
        raise _explained(error, value, name) from None


def host_array(value: object, name: str) -> NumpyArray | None:
    """A NumPy view of an array on the host; None if it is no array."""
    if isinstance(value, np.ndarray):
        if isinstance(value, np.ma.MaskedArray):
            raise LaunchError(f"Argument `{name}` is a masked array; pass its .data or its .filled().")
        return np.asarray(value)
    if isinstance(value, np.generic | type):
        return None
    if columns.is_column(value):
        return columns.as_array(value, name)
    try:
        # The buffer protocol comes first because it always says whether the memory is read-only, as JAX's is.
        with contextlib.suppress(TypeError, BufferError):
            return np.asarray(memoryview(value))  # type: ignore[arg-type]
        if hasattr(value, "__dlpack__"):
            address, shape, strides, dtype, readonly, owner = _with_memory(_read_capsule(value, name))
            return numpy_at(address, shape, strides, dtype, bool(readonly), owner)
        if (interface := getattr(value, "__array_interface__", None)) is None:
            return None
        if isinstance(data := interface.get("data"), tuple):
            _check_address(data[0], interface["shape"])
        return np.asarray(value)
    except _REFUSALS as error:
        raise _explained(error, value, name) from None


def on_host(value: object, name: str) -> Operand | None:
    """Like `host_array`, but an array whose library must hear of each use becomes a view that has a lender."""
    array = host_array(value, name)
    if array is None or (lender := lender_of(value, name)) is None:
        return array
    return View._over_numpy(array, device("cpu"), "host", lender)


def lender_of(value: object, name: str) -> pytorch.Lender | None:
    return pytorch.Lender(value, name) if pytorch.is_tensor(value) else None


def borrow(value: object, name: str, home: Device, stream: Stream) -> dlpack.Export:
    """An array on `home`. What is added to the stream from now on runs behind the array's pending work."""
    try:
        with cuda_driver(home).context:  # A library orders the stream of its current device, wherever the array is.
            if hasattr(value, "__dlpack_device__"):
                export = _read_capsule(value, name, stream=stream.handle or _LEGACY_STREAM)
            else:
                export = _read_interface(value.__cuda_array_interface__, value, name, home, stream)  # type: ignore[attr-defined]
            if export.readonly is None and (interface := getattr(value, "__cuda_array_interface__", None)):
                export = export._replace(readonly=bool(interface["data"][1]))
        return _with_memory(export)
    except _REFUSALS as error:
        raise _explained(error, value, name) from None


def gpu_array(value: object, name: str, home: Device, stream: Stream) -> View:
    """A view of what `borrow` gives."""
    assert home._gpu is not None
    address, shape, strides, dtype, readonly, owner = borrow(value, name, home, stream)
    low, count = _span(shape, strides, dtype, name)
    allocation = Allocation(home, "device", count, block=Block(home._gpu, Memory(count, address + low), (owner, value)))
    allocation.lender = lender_of(value, name)
    return View._over(allocation, -low, shape, strides, dtype, bool(readonly))


@functools.lru_cache(maxsize=256)
def _span(shape: layout.Shape, strides: layout.Shape, dtype: np.dtype[np.generic], name: str) -> tuple[int, int]:
    return layout.extent(dlpack.Export(0, shape, strides, element_type(dtype, f"The dtype of `{name}`"), None, None))


def stream_at(handle: int, home: Device) -> Stream:
    """The CUDA stream that a protocol names by its handle."""
    return cuda_driver(home).adopt_stream(types.SimpleNamespace(__cuda_stream__=(0, handle)), profile=False)


def _read_capsule(value: object, name: str, **options: object) -> dlpack.Export:
    if pytorch.is_tensor(value):
        return pytorch.read(value, name, **options)
    return dlpack.read(cast(dlpack.Producer, value), **options)


def _read_interface(
    interface: Mapping[str, Any], owner: object, name: str, home: Device, stream: Stream
) -> dlpack.Export:
    if interface.get("mask") is not None:
        raise LaunchError(f"Argument `{name}` is a masked array; pass its data.")
    producer = interface.get("stream")
    if producer == 0:
        raise LaunchError(f"Argument `{name}` names stream 0, which the CUDA array interface forbids; use 1.")
    if producer is not None and producer != stream.handle:
        stream.wait_for(stream_at(producer, home).mark())
    shape, dtype = layout.integers(interface["shape"]), np.dtype(interface["typestr"])
    if dtype.kind == "V" and "descr" in interface:
        dtype = np.lib.format.descr_to_dtype(interface["descr"])
    strides = layout.integers(interface.get("strides") or layout.dense_strides(shape, dtype.itemsize))
    address, readonly = interface["data"]
    return dlpack.Export(address or 0, shape, strides, dtype, bool(readonly), owner)


def _with_memory(export: dlpack.Export) -> dlpack.Export:
    if export.address >= _LOWEST_ADDRESS:
        return export
    _check_address(export.address, export.shape)
    return export._replace(address=_LOWEST_ADDRESS)  # NumPy takes no null pointer for an empty array.


def _check_address(address: int | None, shape: layout.Shape) -> None:
    if (address or 0) < _LOWEST_ADDRESS and 0 not in shape:
        raise BufferError("it has none")


@functools.cache
def _cuda_device(number: int) -> Device:
    return device(f"cuda:{number}")


def _explained(error: Exception, value: object, name: str) -> Error:
    if isinstance(error, Error):
        return error
    kind = f"a {type(value).__name__}" + (f" of {value.dtype}" if hasattr(value, "dtype") else "")
    reason = str(error).partition("\n")[0].rstrip(".")
    remedy = "a dense array whose values exist, in a type that NumPy has, such as float32"
    if any(base.__name__ in ("Tracer", "FakeTensor") for base in type(value).__mro__):
        return LaunchError(f"Argument `{name}` is {kind}, which has no memory; in a trace, use lw.apply.")
    remedy = "its .to_local()" if hasattr(value, "to_local") else remedy
    return LaunchError(f"Argument `{name}` is {kind} that cannot share its memory ({reason}); pass {remedy}.")
