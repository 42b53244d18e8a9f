"""Writes shortcuts: the lists of steps by which native/launcher.ll recognises a repeated launch and runs it."""

import ctypes
import functools
import os
import struct
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lanewise.frontend import MISSING, Capture
from lanewise.ir import storage_type

from . import native
from .native import abi, records
from .program import Variant

SIZE, ARGUMENTS, GROUP_SIZE, DEVICE = range(4)
"""The objects that every shortcut starts with."""

Shortcut = tuple[Any, ...]
"""The bytes of its steps, and then everything that they point to."""

_STEP = struct.Struct(f"{len(records.Step._fields_)}Q")
_WORD = 2**64 - 1
_ALIGNED, _WRITEABLE = 0x100, 0x400  # NumPy's flags.
_METH_FASTCALL = 0x80


class Steps:
    """Each method adds steps about the object with a given number. One that fetches an object gives its number."""

    def __init__(self) -> None:
        self._functions = native.symbols()
        self._code = bytearray()
        self._held: list[Any] = []
        self._objects = DEVICE + 1
        self._slots = 0

    def constant(self, value: Any) -> int:
        return self._fetch("constant", 0, self._hold(value))

    def items(self, source: int, length: int) -> list[int]:
        """The object must be known to be a tuple."""
        self._add("length", source, a=length)
        return [self._fetch("item", source, index) for index in range(length)]

    def attribute(self, source: int, name: str) -> int:
        return self._fetch("attribute", source, self._hold(sys.intern(name)))

    def call(self, source: int, function: Callable[[Any], Any]) -> int:
        return self._fetch("call", source, self._hold(function))

    def expect(self, source: int, value: Any) -> None:
        self._add("is", source, a=self._hold(value))

    def expect_like(self, source: int, value: Any, is_like: Callable[[Any], bool]) -> None:
        self._fetch("like", source, self._hold(value), self._hold(is_like), self._hold(True))

    def expect_type(self, source: int, kind: type) -> None:
        self._add("type", source, a=self._hold(kind))

    def expect_unchanged(self, capture: Capture) -> None:
        if capture.kind == "state":
            return self.expect(self.call(self.constant(capture), Capture.holds), True)
        value = 0 if capture.value is MISSING else self._hold(capture.value)
        step = "entry" if capture.kind == "global" else "member"
        self._add(step, 0, a=value, b=self._hold(capture.holder), c=self._hold(sys.intern(capture.name)))

    def expect_environment(self, name: str) -> None:
        self._add("environment", 0, a=self._hold(name.encode()), b=self._hold(os.fsencode(os.environ.get(name, ""))))

    def expect_integer(self, source: int, value: int) -> None:
        """It borrows the next slot without taking it."""
        self._add("integer", source, self._slots, value, value, 1)

    def take_integer(self, source: int, lowest: int, highest: int, multiple_of: int = 1) -> None:
        """The object must be known to be a Python `int`."""
        self._fill("integer", source, 1, lowest, highest, multiple_of)

    def take_scalar(self, source: int, dtype: np.dtype[Any]) -> None:
        """The object must be known to be a float, a complex number or a NumPy scalar, of this type."""
        bits = storage_type(dtype).bits
        for start in range(0, 8 * dtype.itemsize, bits):
            self._fill("bits", source, 1, start // 64, start % 64, 2**bits - 1)

    def take_as_float32(self, source: int) -> None:
        """The object must be known to be a float."""
        self._fill("narrow", source, 1)

    def take_array(self, source: int, dtype: np.dtype[Any], ndim: int, written: bool) -> None:
        self.expect_type(source, np.ndarray)
        self._add("array_kind", source, a=self._hold(dtype), b=ndim, c=_ALIGNED | _WRITEABLE * written)
        self._fill("array", source, 1 + 2 * ndim, storage_type(dtype).size.bit_length() - 1)

    def finish(self, variants: Sequence[Variant], pool_address: int) -> Shortcut | None:
        """None if the launch is too large for the native code's frame."""
        if self._objects > records.MAX_OBJECTS or self._slots >= records.MAX_SLOTS:
            return None
        for variant in variants:
            self._add("variant", 0, a=variant.address, b=pool_address)
        self._add("decline", 0)
        return bytes(self._code), self._held, variants

    def _hold(self, value: Any) -> int:
        self._held.append(value)
        return id(value)

    def _fetch(self, step: str, source: int, *operands: int) -> int:
        self._add(step, source, self._objects, *operands)
        self._objects += 1
        return self._objects - 1

    def _fill(self, step: str, source: int, slots: int, *operands: int) -> None:
        self._add(step, source, self._slots, *operands)
        self._slots += slots

    def _add(self, step: str, source: int, target: int = 0, a: int = 0, b: int = 0, c: int = 0) -> None:
        self._code += _STEP.pack(self._functions[f"step_{step}"], source, target, a & _WORD, b & _WORD, c & _WORD)


def follower(shortcuts: tuple[Shortcut, ...]) -> Callable[[Any, tuple[Any, ...], Any, Any], bool]:
    """A built-in function of a launch's size, arguments, group size and device. It says whether a shortcut ran it."""
    function: Callable[..., bool] = _new_builtin(_method_address(), shortcuts, None)
    return function


_new_builtin = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)(
    ("PyCFunction_NewEx", ctypes.pythonapi)
)


@functools.cache
def _method_address() -> int:
    method = abi.Method(b"launch", native.symbols()["launch"], _METH_FASTCALL)
    native.keep_for_ever(method)
    return ctypes.addressof(method)
