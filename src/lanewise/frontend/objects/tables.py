"""Which NumPy arrays may be tables, and which of those must be compared with their memory at each launch."""

import functools

import numpy as np
import numpy.typing as npt

from lanewise.frontend.arrays.buffers import table_of
from lanewise.frontend.context import Context
from lanewise.frontend.refusals import Refusal
from lanewise.frontend.values.classes import Matrix, Term
from lanewise.ir import ConstSpec

from .watching import observe, watch_state

_WAYS_TO_READ = frozenset({"__getitem__", "__getattribute__", "__iter__", "__len__", "T", "dtype", "shape", "size"})


def lift_table(cx: Context, array: npt.NDArray[np.generic], name: str) -> Term:
    kind = type(array)
    if array.flags.writeable:
        raise Refusal(
            f"`{name}` is a writable array, which could change after compilation: pass it as an argument, "
            f"or freeze it with `{name}.flags.writeable = False`."
        )
    for base in kind.__mro__:
        if base.__module__.partition(".")[0] not in ("numpy", "builtins") and not _WAYS_TO_READ.isdisjoint(vars(base)):
            raise Refusal(
                f"`{name}` is a {kind.__name__}, which has its own way to read elements: put the values that it "
                "gives in a plain read-only array."
            )
    if kind is not np.ndarray and isinstance(array, np.ma.MaskedArray) and observe(cx, name, np.ma.is_masked, array):
        raise Refusal(
            f"`{name}` has masked elements, which kernels lack: pass `{name}.data` and `np.ma.getmaskarray({name})` "
            "as arguments, and test the mask."
        )
    data = np.asarray(array)
    if _may_change(array):
        constants = (spec.value for spec in cx.function.signature.arguments if isinstance(spec, ConstSpec))
        is_direct = cx.reads.has(array) or any(array is value for value in constants)
        data = cx.reads.keep(array, "table", data.copy)
        watch_state(cx, functools.partial(np.ndarray.tobytes, array), data.tobytes(), name, is_direct)
    if data.dtype.names is not None:
        return cx.structured_table(name, data)
    table = table_of(cx, name, data)
    return Matrix(table) if isinstance(array, np.matrix) else table


def _may_change(memory: object) -> bool:
    """A read-only array is frozen if it owns its memory, or if its owner is."""
    if isinstance(memory, np.ndarray):
        return memory.flags.writeable or not memory.flags.owndata and _may_change(memory.base)
    return _may_change(memory.obj) if isinstance(memory, memoryview) else not isinstance(memory, bytes)
