"""Takes other libraries' arrays with no copy: by the buffer protocol, DLPack or the CUDA array interface."""

import contextlib
import types
from typing import Any

import numpy as np

from lanewise.drivers.base import Memory, Stream
from lanewise.errors import Error, LaunchError
from lanewise.runtime.device import Device, device
from lanewise.runtime.memory import layout
from lanewise.runtime.memory.allocation import Allocation
from lanewise.runtime.memory.gpu import Block
from lanewise.runtime.memory.view import NumpyArray, View, element_type, numpy_at

from . import dlpack

_LAZY_VIEWS = {"is_neg": "resolve_neg", "is_conj": "resolve_conj"}
"""PyTorch's, which DLPack cannot describe."""
_REFUSALS = (AttributeError, BufferError, KeyError, RuntimeError, TypeError, ValueError)
_LEGACY_STREAM = 1
"""What both protocols call CUDA's stream 0, which they forbid."""


def gpu_of(value: Any, name: str) -> Device | None:
    """The GPU that holds a foreign array; None if it is on the host, or is no array."""
    if isinstance(value, np.ndarray | type):
        return None
    if getattr(value, "requires_grad", False):
        raise LaunchError(
            f"Argument `{name}` requires grad, and Lanewise does not differentiate kernels; pass its .detach(), "
            "inside a torch.autograd.Function if you need gradients."
        )
    for test, remedy in _LAZY_VIEWS.items():
        if callable(is_lazy := getattr(value, test, None)) and is_lazy():
            raise LaunchError(f"Argument `{name}` is a view whose signs are not in its memory; pass its .{remedy}().")
    try:
        if hasattr(value, "__dlpack_device__"):
            kind, number = map(int, value.__dlpack_device__())
            if kind in dlpack.HOST_TYPES:
                return None
            if kind not in (dlpack.CUDA, dlpack.CUDA_MANAGED):
                raise LaunchError(f"Argument `{name}` is on neither the host nor a CUDA device; copy it to the host.")
            return device(f"cuda:{number}")
        interface = getattr(value, "__cuda_array_interface__", None)
        if interface is None:
            return None
        driver: Any = device("cuda")._backend
        address = interface["data"][0]
        return device(f"cuda:{driver.device_of_pointer(address)}" if address else "cuda")
    except _REFUSALS as error:
        raise _explained(error, value, name) from None


def host_array(value: Any, name: str) -> NumpyArray | None:
    """A NumPy view of an array on the host; None if it is no array."""
    if isinstance(value, np.ndarray):
        if isinstance(value, np.ma.MaskedArray):
            raise LaunchError(f"Argument `{name}` is a masked array; pass its .data or its .filled().")
        return np.asarray(value)
    if isinstance(value, np.generic | type):
        return None
    try:
        # The buffer protocol comes first because it always says whether the memory is read-only, as JAX's is.
        with contextlib.suppress(TypeError, BufferError):
            return np.asarray(memoryview(value))
        if hasattr(value, "__dlpack__"):
            tensor = dlpack.Tensor(value).consume()
            readonly = tensor.is_versioned and tensor.readonly
            return numpy_at(tensor.address, tensor.shape, tensor.strides, tensor.dtype, readonly, tensor)
        return np.asarray(value) if hasattr(value, "__array_interface__") else None
    except _REFUSALS as error:
        raise _explained(error, value, name) from None


class Loan:
    """Keeps an array on `home` alive. What is added to the stream from now on runs behind the array's pending work."""

    __slots__ = ("_readonly", "_tensor", "_value", "key")

    def __init__(self, value: Any, name: str, home: Device, stream: Stream) -> None:
        if hasattr(value, "__dlpack_device__"):
            tensor: Any = dlpack.Tensor(value, stream=stream.handle or _LEGACY_STREAM)
            interface = None if tensor.is_versioned else getattr(value, "__cuda_array_interface__", None)
            description, readonly = tensor.key(), bool(interface and interface["data"][1])
        else:
            tensor = _read_interface(value, name, home, stream)
            description, readonly = tuple(vars(tensor).values()), bool(tensor.readonly)
        self._value, self._tensor, self._readonly = value, tensor, readonly
        self.key = description, readonly
        """All that a launch reads of it."""

    def read(self) -> tuple[Any, bool]:
        """What has its `address`, `shape`, `strides` and `dtype`, and whether it is read-only."""
        tensor = self._tensor
        if isinstance(tensor, dlpack.Tensor) and tensor.consume().is_versioned:
            return tensor, bool(tensor.readonly)
        return tensor, self._readonly


def gpu_array(value: Any, name: str, home: Device, stream: Stream) -> View:
    """A view that holds a `Loan` of it."""
    assert home._gpu is not None
    try:
        loan = Loan(value, name, home, stream)
        tensor, readonly = loan.read()
    except _REFUSALS as error:
        raise _explained(error, value, name) from None
    dtype = element_type(tensor.dtype, f"The dtype of `{name}`")
    low, count = layout.extent(tensor)
    if count and any(number % dtype.alignment for number in (tensor.address, *tensor.strides)):
        raise LaunchError(f"Argument `{name}` is not aligned to {dtype.alignment} bytes; pass a copy of it.")
    block = Block(home._gpu, Memory(count, tensor.address + low), owner=loan)
    allocation = Allocation(home, "device", count, block=block)
    view = View._over(allocation, -low, tensor.shape, tensor.strides, dtype, readonly)
    view._key = loan.key
    return view


def _read_interface(value: Any, name: str, home: Device, stream: Stream) -> Any:
    interface = value.__cuda_array_interface__
    if interface.get("mask") is not None:
        raise LaunchError(f"Argument `{name}` is a masked array; pass its data.")
    producer = interface.get("stream")
    if producer == 0:
        raise LaunchError(f"Argument `{name}` names stream 0, which the CUDA array interface forbids; use 1.")
    if producer is not None and producer != stream.handle:
        stream.wait_for(stream_at(producer, home).mark())
    shape, dtype = layout.integers(interface["shape"]), np.dtype(interface["typestr"])
    strides = layout.integers(interface.get("strides") or layout.dense_strides(shape, dtype.itemsize))
    address, readonly = interface["data"]
    return types.SimpleNamespace(address=address or 0, readonly=readonly, shape=shape, strides=strides, dtype=dtype)


def stream_at(handle: int, home: Device) -> Stream:
    """The CUDA stream that a protocol names by its handle."""
    assert home._gpu is not None
    return home._gpu.backend.adopt_stream(types.SimpleNamespace(__cuda_stream__=(0, handle)), profile=False)


def _explained(error: Exception, value: Any, name: str) -> Error:
    if isinstance(error, Error):
        return error
    kind = f"a {type(value).__name__}" + (f" of {value.dtype}" if hasattr(value, "dtype") else "")
    reason = str(error).partition("\n")[0].rstrip(".")
    return LaunchError(
        f"Argument `{name}` is {kind} that cannot share its memory ({reason}); pass a dense array whose values "
        "exist, in a type that NumPy has, such as float32."
    )
