"""What a back end is asked to run: a kernel translated for one signature, and the values of one launch."""

import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lanewise.analysis.access import read_buffers, written_buffers
from lanewise.frontend import Capture
from lanewise.ir import ArraySpec, Function, Signature, Slot, Space, storage_type


@dataclass(frozen=True, slots=True)
class ArrayUse:
    """One array among a kernel's arguments, and what the kernel does with it."""

    name: str
    dtype: np.dtype[Any]
    ndim: int
    read: bool
    written: bool


class TypedKernel:
    """A kernel as the front end translated it for one signature. Rebinding a global that it read makes a new one."""

    def __init__(
        self, python_function: Callable[..., Any], function: Function, captures: Sequence[Capture] = ()
    ) -> None:
        self.python_function = python_function
        self.function = function
        self.signature: Signature = function.signature
        self.captures = captures
        read, written = read_buffers(function), written_buffers(function)
        specs = [(name, spec) for name, spec in self.signature.leaves() if isinstance(spec, ArraySpec)]
        self.arrays = tuple(
            ArrayUse(name, spec.dtype, spec.ndim, buffer in read, buffer in written)
            for (name, spec), buffer in zip(specs, function.arguments, strict=True)
        )
        self.local_bytes = sum(buffer.length * buffer.type.size for buffer in function.buffers(Space.LOCAL))
        self.programs: dict[Any, Any] = {}
        """Each device keeps its compiled code here, under a key of its own, so that both are freed together."""
        self.slots = _slot_function(self.signature)
        """`slots(call, arrays, addresses)` gives a Python number for each `Slot`.

        `arrays` supplies only `shape` and byte `strides`, so staged copies may stand in for `call.arrays`.
        """
        self.layout = struct.Struct("<" + "".join(map(_cell_format, function.slots)))
        """Packs those numbers into one 64-bit cell each."""
        self.is_current = lambda: all(capture.holds() for capture in captures)
        """`is_current()` says whether all that the translation read from outside is still bound as it was."""


@dataclass(slots=True)
class Call:
    """One launch, its arguments checked. A `size` that holds a 0 must not reach a back end."""

    kernel: TypedKernel
    size: tuple[int, ...]
    arrays: tuple[Any, ...]
    """A NumPy array or an `lw.Array` for each of `kernel.arrays`."""
    scalars: tuple[Any, ...]
    """A Python number for each scalar `Slot`: a `float16` is its bits, and a complex number takes two."""
    arguments: tuple[Any, ...]
    """One for each of `signature.names`: defaults filled in, annotated scalars converted, the rest as given."""


def _cell_format(slot: Slot) -> str:
    code = slot.type.dtype.char if slot.type.size < 8 or slot.type.is_float else "q" if slot.type.is_signed else "Q"
    return {"l": "i", "L": "I"}.get(code, code) + "x" * (8 - slot.type.size)


def _slot_function(signature: Signature) -> Callable[[Call, Sequence[Any], Sequence[int]], tuple[Any, ...]]:
    """Straight-line code, because a loop over the leaves would cost as much as a GPU's launch."""
    lines = ["def slots(call, arrays, addresses):", "    scalars = call.scalars"]
    parts = ["*call.size"]
    arrays = scalars = 0
    for _, spec in signature.leaves():
        cell = storage_type(spec.dtype).size
        if isinstance(spec, ArraySpec):
            lines.append(f"    array = arrays[{arrays}]; shape{arrays} = array.shape; strides{arrays} = array.strides")
            parts.append(f"addresses[{arrays}]")
            parts += [f"shape{arrays}[{axis}]" for axis in range(spec.ndim)]
            parts += [f"strides{arrays}[{axis}] // {cell}" for axis in range(spec.ndim)]
            arrays += 1
        else:
            for _ in range(spec.dtype.itemsize // cell):
                parts.append(f"scalars[{scalars}]")
                scalars += 1
    lines.append(f"    return ({', '.join(parts)},)")
    namespace: dict[str, Any] = {}
    exec("\n".join(lines), namespace)
    return namespace["slots"]  # type: ignore[no-any-return]
