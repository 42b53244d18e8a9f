"""Compares a kernel on whole arrays with NumPy, where order cannot matter, and bit for bit with `debug`."""

import numpy as np
import testing_devices
from conformance.support import differences, run_in_python

import lanewise as lw
from fuzz.data import Data
from fuzz.failures import Failure, compare_memory
from lanewise.targets.debug.launch import Launch, Program

_MOST_DEBUG_ELEMENTS = 1500


class ArrayData(Data):
    """An exact kernel gets floats whose sums of products need no rounding."""

    def __init__(self, seed, size, is_exact):
        super().__init__(seed, size)
        self.is_exact = is_exact

    def values(self, rng, dtype, count):
        if dtype.kind != "f":
            return super().values(rng, dtype, count)
        values = rng.integers(-16, 17, count) / 4 if self.is_exact else rng.normal(0.5, 2, count)
        is_wild = rng.random(count) < rng.choice([0, 0, 0, 0, 0.02])
        return np.where(is_wild, rng.choice([np.nan, np.inf, -np.inf, -0.0], count), values).astype(dtype)


def compare(module, kernel, size, seed, device):
    actual, by_numpy, by_debug = (ArrayData(seed, size, module.IS_EXACT) for _ in range(3))
    expected = _fault_of(Exception, run_in_python, module.kernel, size, *module.arguments(by_numpy))
    if expected and not isinstance(expected, IndexError | ValueError):
        return Failure("invalid kernel", repr(expected))
    device = testing_devices.open_device(device)
    fault = _fault_of(lw.KernelError, lw.launch, kernel, size, *module.arguments(actual), device=device)
    call = testing_devices.call_of(kernel, size, *module.arguments(by_debug))
    items = fault.global_id if fault else _sample(by_debug)
    on_debug = _fault_of(lw.KernelError, Launch(call, Program(call.kernel)).run, None, [(item,) for item in items])
    if fault or expected or on_debug:
        agree = fault and on_debug and isinstance(fault, type(expected)) and fault.lineno == on_debug.lineno
        details = f"the device raised {fault!r}\nNumPy {expected!r}\nand debug {on_debug!r}"
        return None if agree else Failure("wrong fault" if fault else "missed fault", details)
    if module.IS_EXACT and (failure := compare_memory(actual, by_numpy, actual.allocations, _unequal)):
        return failure
    for name, axis in actual.item_axes.items():
        if axis is not None:
            others = (slice(None),) * axis + (np.setdiff1d(range(size[0]), items),)
            by_debug.arrays[name][others] = actual.arrays[name][others]
        elif name.startswith("cells"):
            by_debug.arrays[name][...] = actual.arrays[name]
    failure = compare_memory(actual, by_debug, actual.allocations)
    return failure and failure._replace(kind="unlike debug")


def _fault_of(kind, function, *arguments, **keywords):
    try:
        function(*arguments, **keywords)
    except kind as error:
        return error
    return None


def _sample(data):
    """`debug` is slow, so it runs the last item, and two more if they are small."""
    elements = sum(array.size for array in data.arrays.values()) // data.items
    return sorted({data.items - 1, *[0, data.items // 2] * (3 * elements < _MOST_DEBUG_ELEMENTS)})


def _unequal(actual, expected):
    """NumPy's choice between 0.0 and -0.0 in a maximum depends on the CPU."""
    return differences(actual, expected) & (actual != expected)
