"""What a back end is asked to run: a kernel translated for one signature, and the values of one launch."""

import struct
import warnings
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

import numpy as np
import numpy.typing as npt

from lanewise.analysis.access import read_buffers, written_buffers
from lanewise.analysis.races import find_races
from lanewise.errors import KernelWarning
from lanewise.frontend import Capture
from lanewise.frontend.objects.parts import Taken
from lanewise.ir import ArraySpec, Function, Number, Signature, Slot, Space
from lanewise.ir.forms import Form

CELL_BYTES = 8
"""Each slot has this many, with its value in the low ones."""

_Made = TypeVar("_Made")
Axes = tuple[int | range, ...]
"""A launch's size as it was given."""


@dataclass(frozen=True, slots=True)
class ArrayUse:
    """One array among a kernel's arguments, and what the kernel does with it."""

    name: str
    dtype: np.dtype[np.generic]
    ndim: int
    read: bool
    written: bool


@dataclass(frozen=True, slots=True)
class Derived:
    """Where a kernel comes from that takes another's leaves as its arguments, and then a shadow for some of them."""

    of: "TypedKernel"
    role: Literal["again", "forward", "gather", "backward"]
    tracked: tuple[int, ...] = ()
    shadowed: tuple[int, ...] = ()
    """Both are places in `of.signature.leaves()`."""
    prints: bool = True


class TypedKernel:
    """A kernel as the front end translated it for one signature. Rebinding a global that it read makes a new one."""

    def __init__(
        self,
        python_function: Callable[..., object],
        function: Function,
        captures: Sequence[Capture] = (),
        announced: Form | None = None,
        derived: Derived | None = None,
    ) -> None:
        self.derived = derived
        self.python_function = python_function
        self.function = function
        self.signature: Signature = function.signature
        self.captures = captures
        self.announced = announced
        read, written = read_buffers(function), written_buffers(function)
        specs = [(name, spec) for name, spec in self.signature.leaves() if isinstance(spec, ArraySpec)]
        self.arrays = tuple(
            ArrayUse(name, spec.dtype, spec.ndim, buffer in read, buffer in written)
            for (name, spec), buffer in zip(specs, function.arguments, strict=True)
        )
        self.local_bytes = sum(buffer.length * buffer.type.size for buffer in function.buffers(Space.LOCAL))
        self.prints = any(op.code == "print" for op in function.body.walk())
        self.programs: dict[Hashable, Any] = {}
        """Each device keeps its compiled code here, under a key of its own, so that both are freed together."""
        self._races = [] if derived else find_races(function)

    @property
    def original(self) -> "TypedKernel":
        """The one whose arguments `python_function` takes."""
        return self.derived.of.original if self.derived else self

    def kept(self, key: Hashable, make: Callable[[], _Made]) -> _Made:
        """The entry of `programs`. If two threads make one, both get the first."""
        found: _Made = self.programs.get(key) or self.programs.setdefault(key, make())
        return found

    def warn_of_races(self, size: Sequence[int]) -> None:
        """Once for each line that is sure to race in a launch of this size."""
        for race in self._races:
            if race in self._races and size[race.axis] > race.safe_size and 0 not in size:
                module = getattr(self.python_function, "__module__", None)
                warnings.warn_explicit(race.message, KernelWarning, race.site.filename, race.site.lineno, module)
                self._races = [other for other in self._races if other.site != race.site]

    def is_current(self) -> bool:
        """Whether all that the translation read from outside is still as it was."""
        return all(capture.holds() for capture in self.captures)


@dataclass(slots=True)
class Call:
    """One launch, its arguments checked. A `size` that holds a 0 must not reach a back end."""

    kernel: TypedKernel
    size: tuple[int, ...]
    arrays: tuple[npt.NDArray[np.generic], ...] = ()
    """For an interpreter: one for each of `kernel.arrays`, whose contents may not be ready yet."""
    arguments: tuple[object, ...] = ()
    """For an interpreter: one for each of `signature.names`, defaults filled in and annotated scalars converted."""
    cells: bytes = b""
    """For a compiler: the slots, as native code reads them."""
    axes: Axes | None = None
    """For an interpreter, where `size` does not say all."""
    taken: Taken = field(default_factory=dict)
    """For an interpreter: what was read of the objects among `arguments`."""

    @property
    def slots(self) -> tuple[Number, ...]:
        return struct.unpack("<" + "".join(map(_cell_format, self.kernel.function.slots)), self.cells)


def _cell_format(slot: Slot) -> str:
    code = slot.type.dtype.char if slot.type.size < 8 or slot.type.is_float else "q" if slot.type.is_signed else "Q"
    return {"l": "i", "L": "I"}.get(code, code) + "x" * (CELL_BYTES - slot.type.size)
