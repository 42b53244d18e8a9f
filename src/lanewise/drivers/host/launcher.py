"""Writes descriptions: the lists of steps by which native/launcher.ll checks a launch and fills its slots."""

import copy
import ctypes
import os
import struct
import sys
from collections.abc import Callable, Sequence

import numpy as np

from lanewise.drivers.base import Variant
from lanewise.errors import Error
from lanewise.frontend import MISSING, Capture

from . import native
from .native.records import DECLINED, INPUTS, NEXT, SKIP, Job

Description = tuple[bytes, object]
"""Its header and steps, and all that they point to."""

_REFUSALS = (Error, AttributeError, BufferError, LookupError, OverflowError, RuntimeError, TypeError, ValueError)
_ALIGNED, _WRITEABLE = 0x100, 0x400  # NumPy's flags.


class Steps:
    """Each method adds steps about the object with a given number. One that fetches an object gives its number.

    Those that take a number or an array fill the next slots.
    """

    def __init__(self) -> None:
        self.next_slot = 0
        self._functions = native.symbols()
        self._code = bytearray()
        self._held: list[object] = []
        self._objects = INPUTS
        self._slots = 1
        self._parcel_bytes = ctypes.sizeof(Job)
        self._kind: tuple[int, int] | None = None
        """An object, and the type that the next step is to test it for."""

    def branch(self) -> "Steps":
        """A copy, which can be given another ending."""
        other = copy.copy(self)
        other._code, other._held = self._code.copy(), self._held.copy()
        return other

    def constant(self, value: object) -> int:
        return self._fetch("constant", 0, self._hold(value))

    def items(self, source: int, length: int) -> list[int]:
        """The object must be known to be a tuple."""
        self._add("items", source, self._objects, length)
        self._objects += length
        return list(range(self._objects - length, self._objects))

    def attribute(self, source: int, name: str) -> int:
        return self._fetch("attribute", source, self._hold(sys.intern(name)))

    def call(self, function: Callable[..., object], *sources: int) -> int:
        return self._fetch("call", 0, self._point_to(_words(*sources)), len(sources), self._hold(function))

    def tuple_of(self, sources: Sequence[int]) -> int:
        return self.call(native.builtin("pack", None, native.METH_VARARGS), *sources) if sources else self.constant(())

    def expect(self, source: int, value: object) -> None:
        self._add("is", source, 0, self._hold(value), 0, NEXT, DECLINED)

    def expect_type(self, source: int, kind: type) -> None:
        if self._kind is not None:
            self._add("type", self._kind[0], 0)
        self._kind = source, self._hold(kind)

    def expect_equal(self, source: int, value: object) -> None:
        self._add("equal", source, 0, self._hold(value))

    def expect_answer(self, answer: object, question: Callable[..., object], *sources: int) -> None:
        self.expect(self.call(question, *sources), answer)

    def expect_like(self, source: int, value: object, is_like: Callable[[object], bool]) -> None:
        self._add("is", source, 0, self._hold(value), 0, SKIP, NEXT)
        self.expect_answer(True, is_like, source)

    def expect_unchanged(self, capture: Capture) -> None:
        if capture.kind != "state":
            value = 0 if capture.value is MISSING else self._hold(capture.value)
            holder, name = self._hold(capture.holder), self._hold(sys.intern(capture.name))
            self._add("entry" if capture.kind == "global" else "member", 0, holder, value, name, SKIP, NEXT)
        self.expect_answer(True, capture.holds)

    def expect_environment(self, name: str) -> None:
        """It looks in the dictionary behind `os.environ`, which is three times as quick as `getenv`."""
        entries, key = getattr(os.environ, "_data", os.environ), getattr(os.environ, "encodekey", str)(name)
        value = self._hold(entries[key]) if key in entries else 0
        self._add("entry", 0, self._hold(entries), value, self._hold(key), NEXT, DECLINED)

    def expect_integer(self, source: int, lowest: int, highest: int) -> None:
        """It puts the number in the next slot, without taking that."""
        self.take_integer(source, lowest, highest)
        self.next_slot -= 1

    def expect_grain(self, source: int, grain: int) -> None:
        """The object must be known to be a NumPy array."""
        self._add("grain", source, 0, grain)

    def take_integer(self, source: int, lowest: int = -(2**63), highest: int = 2**63 - 1, multiple_of: int = 1) -> None:
        """The object must be known to be a Python `int`."""
        self._fill("integer", source, 1, lowest, highest, multiple_of)

    def take_integers(self, source: int, count: int, unit: int = 1) -> None:
        """The object must be known to be a tuple of that many. Each is divided by `unit`, a power of two."""
        self._fill("integers", source, count, count, unit.bit_length() - 1)

    def take_scalar(self, source: int, nbytes: int, cell: int) -> None:
        """The object must be known to be a float, a complex number or a NumPy scalar, of this size."""
        for start in range(0, nbytes, cell):
            self._fill("bits", source, 1, start // 8, start % 8 * 8, 256**cell - 1)

    def take_as_float32(self, source: int) -> None:
        """The object must be known to be a float."""
        self._fill("narrow", source, 1)

    def take_array(
        self, source: int, dtype: np.dtype[np.generic], ndim: int, written: bool, cell: int, is_aligned: bool
    ) -> None:
        """The object must be known to be a NumPy array."""
        flags = _ALIGNED * is_aligned | _WRITEABLE * written
        self._fill("array", source, 1 + 2 * ndim, self._hold(dtype), ndim, flags, cell.bit_length() - 1)

    def take_tensor(
        self, source: int, bounds: Sequence[int], export: int, form: tuple[int, int, int, int], itemsize: int, cell: int
    ) -> None:
        """`form` is DLPack's device, ndim and type. It must lie in the memory whose address and size are `bounds`."""
        for bound in bounds:
            self.take_integer(bound, lowest=1)
        self.next_slot -= len(bounds)
        expected, shift = self._point_to(struct.pack("iiiI", *form)), (itemsize // cell).bit_length() - 1
        self._fill("tensor", source, 1 + 2 * form[2], export, expected, itemsize, shift)

    def choose(self, variants: Sequence[Variant]) -> int:
        """Fetches the first variant that accepts the slots."""
        accept_all = self._functions["accept_all"]
        choices = b"".join(_words(v.plan or accept_all, v.parcel_bytes, self._hold(v), v.code) for v in variants)
        self._parcel_bytes = max(self._parcel_bytes, *(variant.parcel_bytes for variant in variants))
        return self._fetch("choose", 0, self._point_to(choices), len(variants))

    def run_if(self, gates: Sequence[tuple[int, str]], histories: Sequence[int], pool: int, is_queued: bool) -> int:
        """Ends by running the chosen variant, if each of these attributes is True, and if queued work is brief.

        Otherwise it fetches None; or the fault of queued work. The histories are not free while it runs.
        """
        for source, name in gates:
            self._add("gate", source, 0, self._hold(sys.intern(name)), self._hold(True))
        fault = self.constant(None) if is_queued else 0
        self._add("run", 0, fault, pool, is_queued, self._point_to(_words(*histories)), len(histories))
        return fault if is_queued else self.constant(None)

    def parcel(self) -> int:
        """Fetches the bytes that the chosen variant's work needs."""
        return self._fetch("parcel", 0, self.next_slot)

    def finish(self, function: Callable[..., object], *sources: int) -> Description:
        self._add("finish", 0, 0, self._point_to(_words(*sources)), len(sources), self._hold(function))
        return _words(self._slots, self._objects, self._parcel_bytes, id(_REFUSALS)) + self._code, self._held

    def _hold(self, value: object) -> int:
        self._held.append(value)
        return id(value)

    def _point_to(self, data: bytes) -> int:
        buffer = ctypes.c_char_p(data)
        self._held.append(buffer)
        return ctypes.c_void_p.from_buffer(buffer).value or 0

    def _fetch(self, step: str, source: int, *operands: int) -> int:
        self._add(step, source, self._objects, *operands)
        self._objects += 1
        return self._objects - 1

    def _fill(self, step: str, source: int, slots: int, *operands: int) -> None:
        self._add(step, source, self.next_slot, *operands)
        self.next_slot += slots
        self._slots = max(self._slots, self.next_slot)

    def _add(self, step: str, source: int, target: int, a: int = 0, b: int = 0, c: int = 0, d: int = 0) -> None:
        if self._kind is not None and self._kind[0] != source:
            self._add("type", self._kind[0], 0)
        kind, self._kind = self._kind[1] if self._kind else 0, None
        self._code += _words(self._functions[f"step_{step}"], source, kind, target, a, b, c, d)


def _words(*numbers: int) -> bytes:
    return struct.pack(f"{len(numbers)}Q", *(number % 2**64 for number in numbers))


def follower(descriptions: list[Description]) -> Callable[..., object]:
    """`follow` of native/launcher.ll, as a built-in function. It reorders the list, which must keep its length."""
    return native.builtin("follow", descriptions)
