"""Relaxed atomics on the elements of an argument or a local array. Each returns the old value.

An index that picks several elements gives one atomic for each, with `v` broadcast, and an array of old values.
"""

from . import hints as _hints
from . import item as _item

__all__ = ["add", "and_", "compare_exchange", "exchange", "fence", "load", "max", "min", "or_", "store", "xor"]


def add(a: _hints.Elements, index: _hints.Index, v: _hints.Operand) -> _hints.Number:
    """Adds `v` to `a[index]`."""
    return _atomic("add", a, index, v)


def min(a: _hints.Elements, index: _hints.Index, v: _hints.Operand) -> _hints.Number:
    """Writes `v` if it is less than `a[index]`."""
    return _atomic("min", a, index, v)


def max(a: _hints.Elements, index: _hints.Index, v: _hints.Operand) -> _hints.Number:
    """Writes `v` if it is greater than `a[index]`."""
    return _atomic("max", a, index, v)


def and_(a: _hints.Elements, index: _hints.Index, v: _hints.Operand) -> _hints.Number:
    """Does `a[index] &= v`."""
    return _atomic("and_", a, index, v)


def or_(a: _hints.Elements, index: _hints.Index, v: _hints.Operand) -> _hints.Number:
    """Does `a[index] |= v`."""
    return _atomic("or_", a, index, v)


def xor(a: _hints.Elements, index: _hints.Index, v: _hints.Operand) -> _hints.Number:
    """Does `a[index] ^= v`."""
    return _atomic("xor", a, index, v)


def exchange(a: _hints.Elements, index: _hints.Index, v: _hints.Operand) -> _hints.Number:
    """Writes `v` to `a[index]`."""
    return _atomic("exchange", a, index, v)


def store(a: _hints.Elements, index: _hints.Index, v: _hints.Operand) -> _hints.Number:
    """Writes `v` to `a[index]`."""
    return _atomic("store", a, index, v)


def load(a: _hints.Elements, index: _hints.Index) -> _hints.Number:
    """Reads `a[index]`."""
    return _atomic("load", a, index)


def compare_exchange(
    a: _hints.Elements, index: _hints.Index, expected: _hints.Operand, v: _hints.Operand
) -> _hints.Number:
    """Writes `v` if `a[index]` has the bits of `expected`."""
    return _atomic("compare_exchange", a, index, expected, v)


def fence() -> None:
    """Orders this item's memory accesses for the whole device."""
    _item.running_item("atomic.fence").fence()


def _atomic(name: str, array: _hints.Elements, index: _hints.Index, *values: _hints.Operand) -> _hints.Number:
    return _item.running_item(f"atomic.{name}").atomic(name.rstrip("_"), array, index, *values)
