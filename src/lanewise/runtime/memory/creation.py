"""The functions that make an `lw.Array`."""

from collections.abc import Sequence
from typing import SupportsIndex, cast, get_args

import numpy as np
from numpy.typing import DTypeLike

from lanewise.errors import LaunchError
from lanewise.ir.elements import native
from lanewise.language.tracking import TRACES, Rules, is_tracked, plain_number
from lanewise.runtime.device import Device, DeviceChoice
from lanewise.runtime.device import device as find_device
from lanewise.runtime.interop import exports, imports
from lanewise.runtime.schedule.history import Lender
from lanewise.runtime.schedule.queue import blocking_queue

from . import layout
from .allocation import Kind
from .array import Array
from .copies import Number, as_element
from .view import NumpyArray, Operand, View, element_type

ShapeLike = SupportsIndex | Sequence[SupportsIndex]

_MOST_AXES = 32
_KINDS = get_args(Kind)


def empty(
    shape: ShapeLike, dtype: DTypeLike, *, device: DeviceChoice = None, memory: Kind = "device", order: str = "C"
) -> Array:
    """An array whose elements are undefined."""
    lengths = layout.integers(shape)
    if min(lengths, default=0) < 0 or len(lengths) > _MOST_AXES:
        raise LaunchError(f"shape={shape!r} must have at most {_MOST_AXES} lengths, none of them negative.")
    if order not in ("C", "F"):
        raise LaunchError(f'order={order!r} must be "C" or "F".')
    return Array._new(lengths, element_type(dtype), find_device(device), _kind(memory), order)


def zeros(
    shape: ShapeLike, dtype: DTypeLike, *, device: DeviceChoice = None, memory: Kind = "device", order: str = "C"
) -> Array:
    """An array of zeros."""
    return _zeroed(empty(shape, dtype, device=device, memory=memory, order=order))


def full(
    shape: ShapeLike,
    value: Number,
    dtype: DTypeLike,
    *,
    device: DeviceChoice = None,
    memory: Kind = "device",
    order: str = "C",
) -> Array:
    """An array that holds one number throughout."""
    element = as_element(value, element_type(dtype))
    array = empty(shape, dtype, device=device, memory=memory, order=order)
    return _filled(array, element if plain_number(value) is value else value)


def empty_like(
    a: object,
    dtype: DTypeLike | None = None,
    *,
    device: DeviceChoice = None,
    memory: Kind | None = None,
    order: str | None = None,
) -> Array:
    """An undefined array with the shape of `a` and, unless they are given, its dtype, device, memory and order."""
    model = _adopted(a, "a")
    model = new_numpy_array(a, "a") if model is None else model
    home = model.device if isinstance(model, View) else None
    kind: Kind = model.memory if isinstance(model, View) else "device"
    return empty(
        model.shape,
        model.dtype if dtype is None else dtype,
        device=home if device is None else device,
        memory=kind if memory is None else memory,
        order=exports.order_of(model) if order is None else order,
    )


def zeros_like(
    a: object,
    dtype: DTypeLike | None = None,
    *,
    device: DeviceChoice = None,
    memory: Kind | None = None,
    order: str | None = None,
) -> Array:
    """Like `empty_like`, with zeros."""
    return _zeroed(empty_like(a, dtype, device=device, memory=memory, order=order))


def asarray(
    obj: object,
    dtype: DTypeLike | None = None,
    *,
    device: DeviceChoice = None,
    memory: Kind = "device",
    copy: bool | None = None,
) -> Array:
    """Any array, or nested lists, as an `lw.Array`: on `device`, else where it lives, else on `lw.device()`.

    It shares memory where it can. `copy=True` always copies, and `copy=False` raises where it would have to.
    """
    kind, wanted = _kind(memory), None if dtype is None else element_type(dtype)
    given = _adopted(obj, "obj")
    source = new_numpy_array(obj, "obj", wanted) if given is None else given
    if wanted is not None and wanted != source.dtype:
        if copy is False:
            raise LaunchError(f"copy=False, but `obj` must be copied to become {wanted}; drop it.")
        obj = source = (
            _as_array(source).astype(wanted) if isinstance(source, View) else new_numpy_array(source, "obj", wanted)
        )
        copy = None
    home = source.device if device is None and isinstance(source, View) else find_device(device)
    # Unless it is asked for as it is, what is unaligned or byte-swapped becomes an array that is quicker to use.
    dtype = element_type(
        native(source.dtype) if wanted is None and copy is not False else source.dtype, "The dtype of `obj`"
    )
    is_fit = isinstance(source, View) or copy is False or (source.flags.aligned and source.dtype == dtype)
    can_share = kind != "shared" and not copy and (given is not None or copy is None) and is_fit
    if can_share and (array := _shared_with(source, home, kind, imports.lender_of(obj, "obj"))) is not None:
        return array
    if copy is False:
        raise LaunchError(f'copy=False, but `obj` must be copied to become "{kind}" memory of {home.id}; drop it.')
    array = Array._new(
        source.shape, source.dtype if isinstance(source, View) else dtype, home, kind, exports.order_of(source)
    )
    # "shared" memory starts where its values are, and moves when a device asks for it.
    runner = exports.host_of(array) if kind == "shared" and not isinstance(source, View) else home
    blocking_queue(runner).copy(array, source if source.dtype == array.dtype else np.asarray(source, dtype)).wait()
    return array


def _adopted(obj: object, name: str) -> Operand | None:
    if isinstance(obj, View):
        return obj
    if TRACES and is_tracked(obj):
        return cast(Array, Rules.load().stack(obj))
    if (home := imports.gpu_of(obj, name)) is not None:
        queue = blocking_queue(home)
        array = queue._adopt(obj, name)
        assert isinstance(array, View)
        queue._order(writes=[array._allocation])  # Every other queue is now behind the producer's work too.
        return array
    return imports.host_array(obj, name)


def new_numpy_array(obj: object, name: str, dtype: DTypeLike | None = None) -> NumpyArray:
    try:
        return np.array(obj, dtype)
    except (TypeError, ValueError, OverflowError) as error:
        raise LaunchError(f"Argument `{name}` is a {type(obj).__name__} that makes no array: {error}") from None


def _shared_with(source: Operand, home: Device, kind: Kind, lender: Lender | None) -> Array | None:
    if isinstance(source, View):
        return _as_array(source) if (source.device.id, source.memory) == (home.id, kind) else None
    if home._gpu is not None:
        return None
    return Array._over_numpy(source, home, kind, lender)


def _as_array(view: View) -> Array:
    fields = view._allocation, view._offset, view.shape, view.strides, view.dtype, view._readonly
    return view if isinstance(view, Array) else Array._over(*fields)


def _filled(array: Array, value: Number) -> Array:
    blocking_queue(array.device).fill(array, value).wait()
    return array


def _zeroed(array: Array) -> Array:
    return _filled(array, np.zeros((), array.dtype))  # A field of text would take 0 as "0".


def _kind(memory: Kind) -> Kind:
    if memory not in _KINDS:
        raise LaunchError(f'memory={memory!r} must be "device", "host" or "shared".')
    return memory
