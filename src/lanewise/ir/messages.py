"""Source positions, and the text of faults and prints.

Text never enters generated code. A device reports a number and 64-bit words, and the host formats them. An integer's
word is its value modulo 2**64, a bool's is 0 or 1, and a float's is its bits, zero-extended.
"""

import linecache
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from lanewise.errors import KernelError, as_kernel_error, kernel_error

from .types import I64, storage_type

MAX_REPORTED_VALUES = 32
"""How many values one `check` or `print` may carry, a check's ids included."""


@dataclass(frozen=True, slots=True)
class Site:
    """A place in the user's source. Code inlined from Lanewise's own library keeps the site of the user's call."""

    filename: str
    lineno: int
    column: int = 0
    function: str = ""
    caller: "Site | None" = None
    routine: str = ""
    """The function of the math library, or the pass, that the code came from, if any."""
    is_update: bool = False
    """The code makes `+=` or its like indivisible, where that could not be proved needless."""
    is_seldom: bool = False
    """A pass expects the code to run far less often than the code beside it."""


@dataclass(frozen=True, slots=True)
class Field:
    """A run-time value in a message, formatted as `f"{value!conversion:spec}"`."""

    kind: type | np.dtype = int
    """`bool`, `int`, `float`, `complex`, a NumPy scalar type or a time's dtype. A complex number takes two words."""
    spec: str = ""
    conversion: str = ""
    """The letters "S" and "R" are the `str` and `repr` of an array. Its shape is then the `spec`, as in `2 3`."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "kind", getattr(self.kind, "unit", self.kind))  # See `elements.number_class`.

    def read(self, words: Iterator[int]) -> object:
        """The number or array."""
        dtype = np.dtype(np.int64 if self.kind is int else self.kind)
        cell, is_array = storage_type(dtype), self.conversion in ("S", "R")
        shape = tuple(map(int, self.spec.split())) if is_array else ()
        count = math.prod(shape) * dtype.itemsize // cell.size
        cells = [int(next(words)) & (1 << cell.bits) - 1 for _ in range(count)]
        array = np.array(cells, f"u{cell.size}").view(dtype).reshape(shape)
        return array if is_array else self.kind(array[()]) if isinstance(self.kind, type) else array[()]

    def render(self, words: Iterator[int]) -> str:
        value = self.read(words)
        if isinstance(value, np.ndarray):
            return str(value) if self.conversion == "S" else repr(value)
        return format({"": value, "s": str(value), "r": repr(value), "a": ascii(value)}[self.conversion], self.spec)


_ID = Field(conversion="i")


@dataclass(frozen=True, slots=True)
class Message:
    """The attribute of a `print`, line ending included."""

    parts: tuple[str | Field, ...]

    def render(self, words: Iterable[int]) -> str:
        remaining = iter(words)
        return "".join(part if isinstance(part, str) else part.render(remaining) for part in self.parts)


@dataclass(frozen=True, slots=True)
class Fault:
    """The attribute of a `check`."""

    kind: type[BaseException]
    message: Message
    explicit: bool = False
    """Written by the user as `assert` or `raise`, so `checked=False` keeps it."""
    make: Callable[[Sequence[int]], BaseException] | None = None
    """Makes the exception from the words, where that takes more than the message."""

    def with_ids(self, count: int) -> "Fault":
        """One whose values start with this many ids, which it names in place of the launch's."""
        return replace(self, message=Message((_ID,) * count + self.message.parts))

    def error(self, site: Site, ndim: int, words: Sequence[int]) -> KernelError:
        """The exception for a failed check, from the words of its arguments after the condition."""
        if count := self.message.parts.count(_ID):
            return replace(self, message=Message(self.message.parts[count:])).error(site, count, words[ndim:])
        global_id = tuple(I64.wrap(int(word)) for word in words[:ndim])
        source = linecache.getline(site.filename, site.lineno)
        if self.make is not None:
            return as_kernel_error(self.make(words[ndim:]), site.filename, site.lineno, global_id, source)
        return kernel_error(self.kind, self.message.render(words[ndim:]), site.filename, site.lineno, global_id, source)


RETRY = Fault(ArithmeticError, Message(("start again in the general body",)), explicit=True)
"""The CPU's own, which is never reported: see `transforms/items/retries.py`."""
