"""Between the user's values and a trace's: copies of arguments, checks of derivatives, and the user's libraries."""

import numbers
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from lanewise.ir.elements import is_float_scalar
from lanewise.language.structures import leaves, members
from lanewise.language.tracking import plain_number
from lanewise.runtime.binding.adoption import device_for
from lanewise.runtime.binding.objects import is_never_an_array
from lanewise.runtime.device import Device
from lanewise.runtime.interop import exports
from lanewise.runtime.kernel.parameters import described
from lanewise.runtime.memory import layout
from lanewise.runtime.memory.allocation import Kind
from lanewise.runtime.memory.array import Array
from lanewise.runtime.memory.creation import asarray
from lanewise.runtime.memory.layout import DType, Shape
from lanewise.runtime.memory.view import Operand
from lanewise.runtime.schedule.queue import blocking_queue

from .memory import moves
from .memory.blocks import Pool
from .memory.foreign import words_of
from .memory.stores import Layout, Room
from .refusals import refuse


def is_float(value: object) -> bool:
    return is_float_scalar(plain_number(value))


def array_in(value: object) -> Operand | None:
    """An array of any library, as a NumPy array or an `lw.Array`."""
    if type(value) is Array or type(value) is np.ndarray:
        return value
    if isinstance(value, numbers.Number | np.generic | str | bytes | None) or is_never_an_array(value):
        return None
    return blocking_queue(device_for([value]))._adopt(value, "of the gradient")


def own_copy(array: Operand, device: Device | None = None, pool: Pool | None = None) -> Array:
    """Where it lives; another library's array on the host goes to `device`, else to `lw.device()`."""
    kind: Kind = "device"
    if isinstance(array, np.ndarray) or (array._allocation.lender is not None and array._allocation.host is not None):
        home = device_for((), device)
    else:
        home, kind = array.device, array.memory
    is_at_hand = home.backend == "cpu" or (isinstance(array, Array) and array._allocation.is_ours)
    if not (is_at_hand and array.dtype.isnative and layout.is_packed(array)):
        return asarray(array, device=home, memory=kind, copy=True)
    # A kernel copies it on all the cores, and a GPU need not be waited for.
    pool, source = pool or Pool(), words_of(array)
    pool.lend(block := pool.take(Room(home, kind, array.nbytes)))
    moves.copy_words(block.dense(source.shape, source.dtype), source)
    strides = layout.dense_strides(array.shape, array.dtype.itemsize, exports.order_of(array))
    return block.view(Layout(0, array.shape, strides, array.dtype))


def kind_of(model: object) -> Callable[[Array], object]:
    """What gives an array that nobody else has to the library of `model`."""
    if isinstance(model, Array | None):
        return lambda array: array
    library = type(model).__module__.partition(".")[0].removesuffix("lib")
    if library == "numpy" or not hasattr(model, "__dlpack__"):
        return np.asarray
    return sys.modules["jax.numpy" if library == "jax" else library].from_dlpack  # type: ignore[no-any-return]


def paired(value: object, derivative: Any, what: str) -> Iterator[tuple[Any, object]]:
    """Each leaf with its part of `derivative`, in which None stands for zeros and a tuple for a record."""
    parts = members(value)
    if parts is None:
        yield value, derivative
        return
    if derivative is None:
        yield from ((leaf, None) for leaf in leaves(value))
        return
    given = members(derivative)
    if given is not None and isinstance(derivative, tuple) and not isinstance(value, dict) and len(given) == len(parts):
        given = dict(zip(parts, derivative, strict=True))
    if given is None or given.keys() != parts.keys():
        refuse(
            f"{what} has {described(derivative)} for a {type(value).__name__} of {len(parts)}",
            "give it the same structure",
        )
    for key, part in parts.items():
        yield from paired(part, given[key], what)


def as_number(derivative: object, what: str) -> float:
    array = array_in(derivative)
    if array is not None and array.shape == ():
        derivative = (array if isinstance(array, np.ndarray) else exports.to_numpy(array))[()]
    if not isinstance(derivative, numbers.Real):
        refuse(f"{what} has {described(derivative)} for a number", "give it a real number")
    return float(derivative)


def as_array(derivative: object, shape: Shape, dtype: DType, what: str) -> Operand:
    array = array_in(derivative)
    if array is None and isinstance(plain_number(derivative), numbers.Number | list):
        array = np.asarray(plain_number(derivative))
    if array is None or array.shape != shape or not np.can_cast(array.dtype, dtype, "same_kind"):
        found = described(derivative) if array is None else f"{array.dtype} of shape {array.shape}"
        refuse(f"{what} has {found} for an array of {dtype} and shape {shape}", "give it such an array")
    if isinstance(array, np.ndarray):
        return np.require(array, dtype, "A")
    return array if array.dtype == dtype else exports.to_numpy(array).astype(dtype)
