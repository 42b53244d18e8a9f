"""The tasks that run other people's code: the function of a `Queue.call`, and a vendor's library."""

import ctypes
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lanewise.drivers.base import CFunction, Turn
from lanewise.errors import LaunchError
from lanewise.runtime.binding.placement import Placement, allocations, check_reach, on_host
from lanewise.runtime.device import Device
from lanewise.runtime.memory import layout
from lanewise.runtime.memory.view import NumpyArray, Operand, Uses, View, address_of

from .task import Task

_CFunctionClass = type(ctypes.CFUNCTYPE(None))
_CType = Any
"""An entry of `argtypes`, which need only have `from_param`; or None."""
_C_SCALARS: dict[type, Callable[..., object]] = {bool: ctypes.c_bool, int: ctypes.c_int64, float: ctypes.c_double}

NativeWork = Callable[[Sequence[int], int], object] | CFunction
"""A function of the arrays' addresses and the stream's handle; or on the host, a call that needs no Python."""


def native_task(device: Device, work: NativeWork, uses: Uses) -> Task:
    if device._gpu is not None:
        assert not isinstance(work, CFunction)
        placement = Placement(device, uses, keep_strides=True)
        addresses = [view._extent_on(device._gpu)[0] for view in placement.views]

        def enqueue(turn: Turn) -> None:
            assert turn.stream is not None
            work(addresses, turn.stream.handle)

        return placement.task(enqueue, blocks=False)
    for name, array, _ in uses:
        check_reach(name, array, device)
    addresses = [address_of(array) for _, array, _ in uses]
    if isinstance(work, CFunction):
        from lanewise.drivers.host.work import function_call

        return Task(function_call(work, addresses), *allocations(uses), holds=uses)
    return Task(lambda _: work(addresses, 0), *allocations(uses), holds=uses)


def call_task(function: object, args: Sequence[object], adopt: Callable[[object, str], Operand | None]) -> Task:
    if not callable(function):
        raise LaunchError(f"function={function!r} must be a Python callable or a ctypes function.")
    values, uses = list(args), []
    for position, value in enumerate(args):
        name = f"args[{position}]"
        is_array = hasattr(value, "__dlpack__") or hasattr(value, "__cuda_array_interface__")
        if is_array and not isinstance(value, np.ndarray) and (array := adopt(value, name)) is not None:
            if isinstance(array, View) and array._allocation.host is None:
                raise LaunchError(
                    f'Argument `{name}` is "device" memory of {array.device.id}, which the host cannot reach; '
                    'make it with memory="shared" or "host".'
                )
            uses.append((name, array, True))
            values[position] = on_host(array).view()
    passed = _c_arguments(function, values) if isinstance(type(function), _CFunctionClass) else values
    return Task(lambda _: function(*passed), *allocations(uses), holds=values)


def _c_arguments(function: _CType, values: list[object]) -> list[object]:
    """Converted and checked now, so that a mistake raises at once."""
    declared = function.argtypes or None
    if declared is not None and len(declared) != len(values):
        raise LaunchError(f"The C function takes {len(declared)} arguments, and was given {len(values)}.")
    arguments = []
    for position, value in enumerate(values):
        name, kind = f"args[{position}]", None if declared is None else declared[position]
        try:
            argument = _pointer(value, kind, name) if isinstance(value, np.ndarray) else _scalar(value, kind)
            if kind is not None:
                kind.from_param(argument)
        except (TypeError, NotImplementedError, ctypes.ArgumentError):
            what = f"an array of {value.dtype}" if isinstance(value, np.ndarray) else repr(value)
            wanted = "an array, a number or a ctypes value" if kind is None else f"a {kind.__name__}"
            raise LaunchError(f"Argument `{name}` is {what}, but the C function needs {wanted}.") from None
        arguments.append(argument)
    return arguments


def _pointer(array: NumpyArray, kind: _CType, name: str) -> object:
    if not layout.is_packed(array):
        raise LaunchError(f"Argument `{name}` has strides {array.strides}, but a C function needs a contiguous array.")
    if hasattr(kind, "_dtype_"):  # numpy.ctypeslib.ndpointer checks and converts the array itself.
        return array
    if kind is None or not hasattr(kind, "contents"):
        return ctypes.c_void_p(address_of(array))
    if issubclass(kind._type_, ctypes._SimpleCData) and array.dtype.kind != "c":
        pointee = np.dtype(kind._type_)
        if pointee.kind in "iuf" and pointee != array.dtype:
            raise TypeError
    return ctypes.cast(address_of(array), kind)


def _scalar(value: object, kind: _CType) -> object:
    if isinstance(value, np.generic):
        return value.item() if kind is not None else np.ctypeslib.as_ctypes_type(value.dtype.str)(value.item())
    if kind is not None:
        return value
    if type(value) in _C_SCALARS:
        return _C_SCALARS[type(value)](value)
    if not (value is None or isinstance(value, bytes) or _is_ctypes(value)):
        raise TypeError
    return value


def _is_ctypes(value: object) -> bool:
    return hasattr(value, "_b_base_") or isinstance(value, type(ctypes.byref(ctypes.c_int())))
