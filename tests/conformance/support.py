"""What the conformance tests share: plain CPython as the oracle, awkward values, and arrays between guard pages."""

import copy
import ctypes
import inspect
import itertools
import mmap
import sys
import types

import numpy as np
import pytest

import lanewise as lw
from lanewise.language.item import current_item

SIGNED = (np.int8, np.int16, np.int32, np.int64)
UNSIGNED = (np.uint8, np.uint16, np.uint32, np.uint64)
INTEGERS = SIGNED + UNSIGNED
FLOATS = (np.float16, np.float32, np.float64)
COMPLEX = (np.complex64, np.complex128)
ELEMENT_TYPES = (np.bool_, *INTEGERS, *FLOATS, *COMPLEX)

RAGGED = 77
"""More items than the widest gang holds, and a multiple of no width."""


def differences(actual, expected):
    """Where two arrays of one type differ in their bits. All NaNs count as one."""
    if actual.dtype.kind == "c":
        return differences(actual.real, expected.real) | differences(actual.imag, expected.imag)
    if actual.dtype.kind != "f":
        return actual != expected
    is_same = (actual == expected) & (np.signbit(actual) == np.signbit(expected))
    return ~(is_same | np.isnan(actual) & np.isnan(expected))


def assert_same_bits(actual, expected, explain=lambda index: ""):
    __tracebackhide__ = True
    expected = np.asarray(expected, actual.dtype)
    assert actual.shape == expected.shape
    wrong = [tuple(index) for index in np.argwhere(differences(actual, expected)).tolist()]
    lines = [f"{list(index)} is {actual[index]!r}, not {expected[index]!r} {explain(index)}" for index in wrong[:8]]
    assert not wrong, "\n".join([f"{len(wrong)} of {actual.size} elements differ", *lines])


def _atomic_add(kind, array, index, value):
    assert kind == "add"
    array[index] += value


def run_in_python(function, size, *arguments):
    """Calls the function, as it stands, once for each item. It gets ids, private arrays and atomic addition."""
    size = size if isinstance(size, tuple) else (size,)
    for place in itertools.product(*(axis if isinstance(axis, range) else range(axis) for axis in size)):
        item = types.SimpleNamespace(global_id=place, global_size=size, private_array=np.zeros, atomic=_atomic_add)
        token = current_item.set(item)
        try:
            with np.errstate(all="ignore"):
                function(*arguments)
        finally:
            current_item.reset(token)


def assert_like_python(device, function, size, *arguments):
    """Launches a plain function. Its array arguments must end as CPython leaves copies of them."""
    __tracebackhide__ = True
    copies = copy.deepcopy(arguments)
    run_in_python(function, size, *copies)
    lw.launch(lw.kernel(function), size, *arguments, device=device)
    for actual, expected in zip(arguments, copies, strict=True):
        if isinstance(actual, np.ndarray):
            assert_same_bits(actual, expected)


@lw.kernel
def _tabulate(function, columns, out):
    i = lw.global_id(0)
    for k, result in enumerate(function(*tuple(column[i] for column in columns))):
        out[i, k] = result


def tabulate(device, function, *columns, width, dtype):
    """The `width` results of `function` for each row of the columns. Loading the operands keeps them from folding."""
    out = np.zeros((len(columns[0]), width), dtype)
    lw.launch(_tabulate, len(out), function, columns, out, device=device)
    return out


def assert_table(device, function, *columns, dtype=np.int64, oracle=None):
    """`function` gives on the device what it, or `oracle`, gives in CPython. A wide `dtype` shows a wrong type."""
    __tracebackhide__ = True
    rows = list(zip(*columns, strict=True))
    with np.errstate(all="ignore"):
        expected = np.array([[np.asarray(r).astype(dtype) for r in (oracle or function)(*row)] for row in rows])
    actual = tabulate(device, function, *columns, width=expected.shape[1], dtype=dtype)
    assert_same_bits(actual, expected, lambda index: f"for {rows[index[0]]}")


def edges(dtype):
    """The values of a type at which arithmetic tends to go wrong."""
    kind = np.dtype(dtype).kind
    if kind == "b":
        return np.array([False, True])
    if kind == "c":
        return np.array([0, 1, -2j, 3 + 4j, -0.1 + 7.5j, 1e10 - 1e-10j], dtype)
    if kind == "f":
        info = np.finfo(dtype)
        sizes = [0, info.smallest_subnormal, info.tiny, 0.1, 0.5, 1, 1.5, 2.5, 7, 300, info.max, np.inf]
        return np.array([*sizes, *(-float(size) for size in sizes), np.nan], dtype)
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    values = {low, low + 1, -9, -4, -2, -1, 0, 1, 2, 4, 7, 9, 100, high // 2 + 1, high - 1, high}
    return np.array(sorted(value for value in values if value >= low), dtype)


def pairs(a, b):
    """Two columns that hold every pair of an element of `a` and one of `b`."""
    return np.repeat(a, len(b)), np.tile(b, len(a))


def random_values(dtype, shape=RAGGED, low=0, high=100, seed=0):
    return np.random.default_rng(seed).uniform(low, high, shape).astype(dtype)


def between_guards(nbytes, flush_with_end=True):
    """Bytes with an unreadable page on each side, one of which they touch: a stray access there ends the process."""
    page = mmap.PAGESIZE
    inner = -(-nbytes // page) * page
    memory = np.frombuffer(mmap.mmap(-1, inner + 2 * page), np.uint8)
    for offset in (0, page + inner):
        guard = ctypes.c_void_p(memory.ctypes.data + offset), ctypes.c_size_t(page)
        if sys.platform == "win32":
            assert ctypes.CDLL("kernel32").VirtualProtect(*guard, 1, ctypes.byref(ctypes.c_uint32()))  # PAGE_NOACCESS
        else:
            assert ctypes.CDLL(None).mprotect(*guard, 0) == 0
    start = page + inner - nbytes if flush_with_end else page
    return memory[start : start + nbytes]


def guarded(array, flush_with_end=True):
    result = between_guards(array.nbytes, flush_with_end).view(array.dtype).reshape(array.shape)
    result[...] = array
    return result


def line_of(function, text):
    """The number of the first line of a function or kernel that holds `text`."""
    lines, first = inspect.getsourcelines(function)
    return next(number for number, line in zip(itertools.count(first), lines) if text in line)


def fault_of(kind, kernel, size, *arguments, **options):
    """The `KernelError` that a launch raises, which must also be a `kind`."""
    with pytest.raises(kind) as caught:
        lw.launch(kernel, size, *arguments, **options)
    assert isinstance(caught.value, lw.KernelError)
    return caught.value
