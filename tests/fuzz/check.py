"""Runs the module that a program prints as, on one target, and compares it with the oracle."""

import linecache
import random
import re
import traceback
import types
import warnings
from typing import NamedTuple
from unittest import mock

import numpy as np
import testing_devices
from conformance.support import differences

import lanewise as lw
from fuzz.arrays import check as arrays
from fuzz.data import Data
from fuzz.elements import check as elements
from fuzz.failures import Failure, compare_memory
from fuzz.gradients import check as gradients
from fuzz.library import check as library
from fuzz.oracle import Oracle
from lanewise.drivers.base import Backend
from lanewise.targets.debug.arrays import KernelArray
from lanewise.transforms.options import OPTIONAL, SCHEDULES, Options

_FILENAME = "<fuzzed kernel>"
_BAD_CONSTANT = re.compile(r"A Python int has 64 bits|The index -?\d+ is out of range for a tuple")
"""What the language refuses, and random constants now and then fold into."""


class Target(NamedTuple):
    device: str
    disabled: tuple[str, ...] = ()
    """Optional passes."""
    forced: tuple[str, ...] = ()
    """Schedules."""

    def __str__(self):
        lists = {"as": self.forced, "without": self.disabled}
        return self.device + "".join(f" {word} {', '.join(names)}" for word, names in lists.items() if names)

    @classmethod
    def of_saved(cls, source):
        """From the first line of a saved failure: `# Seed 7 on cpu-avx2 as long without unroll: wrong result`."""
        rest, _, disabled = source.partition(" on ")[2].partition(": ")[0].partition(" without ")
        device, _, forced = rest.partition(" as ")
        return cls(device, *(tuple(filter(None, names.split(", "))) for names in (disabled, forced)))


def every_target(devices):
    options = [((), ()), *(((name,), ()) for name in OPTIONAL), *(((), (name,)) for name in SCHEDULES)]
    return [Target(device, *option) for device in devices for option in options]


def target_for(seed, devices, favoured=()):
    """Often as users get it; otherwise without some optional passes. Every other seed forces the next schedule."""
    rng = random.Random(f"target {seed}")
    count = rng.choices([0, 1, rng.randint(1, len(OPTIONAL))], [6, 3, 1])[0]
    forced = (SCHEDULES[seed // 2 % len(SCHEDULES)],) * (seed % 2)
    forced += tuple(name for name in favoured if name not in forced and rng.random() < 0.4)
    return Target(rng.choice(devices), tuple(rng.sample(sorted(OPTIONAL), count)), forced)


def check(source, target):
    """A `Failure`, or None if the device agrees with CPython."""
    try:
        with warnings.catch_warnings(action="ignore"), mock.patch.object(Backend, "options", Options(*target[1:])):
            module = load(source)
            kernel = lw.kernel(**module.OPTIONS)(module.kernel) if hasattr(module, "kernel") else None
            checks = {
                "scalars": _compare,
                "arrays": arrays.compare,
                "elements": elements.compare,
                "gradients": gradients.compare,
                "library": library.compare,
            }
            compare = checks[getattr(module, "KIND", "scalars")]
            failures = (compare(module, kernel, *launch, target.device) for launch in module.LAUNCHES)
            with testing_devices.compiled_as_if(module.AS_IF):
                return next(filter(None, failures), None)
    except lw.CompileError as error:
        if _BAD_CONSTANT.match(str(error)):
            return None
        return Failure(f"refused: {str(error)[:40]}", str(error))
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        return Failure(f"{type(error).__name__} in {place.name}", "".join(traceback.format_exception(error, limit=-8)))


def load(source):
    linecache.cache[_FILENAME] = len(source), None, source.splitlines(keepends=True), _FILENAME
    module = types.ModuleType(__name__)
    exec(compile(source, _FILENAME, "exec"), vars(module))
    return module


def _compare(module, kernel, size, seed, device):
    expected, actual = Data(seed, size), Data(seed, size)
    call = testing_devices.call_of(kernel, size, *module.arguments(expected), group_size=module.GROUP_SIZE)
    oracle = Oracle(call, module.EVERY_ITEM_COUNTS)
    if isinstance(oracle.fault, lw.RaceError | lw.BarrierError):
        return Failure("invalid kernel", str(oracle.fault))
    arguments, device = module.arguments(actual), testing_devices.open_device(device)
    try:
        lw.launch(kernel, size, *arguments, group_size=module.GROUP_SIZE, device=device)
    except lw.KernelError as error:
        if _names_a_huge_constant(error):
            return None
        fault = oracle.fault_of(error.global_id)
        if not fault or (type(fault), fault.lineno, fault.global_id) != (type(error), error.lineno, error.global_id):
            return Failure("wrong fault", f"the device raised {error!r}\nand CPython {fault!r}")
        return _compare_after_fault(module, kernel, size, error.global_id, actual, expected)
    if oracle.fault:
        return Failure("missed fault", f"CPython raised {oracle.fault!r}")
    for name, index in actual.elements_of(oracle.left_out, size):
        expected.arrays[name][index] = actual.arrays[name][index]
    return compare_memory(actual, expected, actual.allocations)


def _names_a_huge_constant(error):
    """Constants are exact in a kernel, as in CPython, but the oracle cannot tell them from the ints that wrap."""
    match = re.match(r"Python integer (-?\d+) out of bounds", str(error))
    return match and not -(2**63) <= int(match[1]) < 2**63


def _compare_after_fault(module, kernel, size, culprit, actual, expected):
    """The culprit's elements are as they were at some time before its fault. Those of no item are untouched."""
    before = Data(actual.seed, size)
    module.arguments(before)
    for name, index in actual.elements_of(np.array([culprit]), size):
        found, allowed = actual.arrays[name][index], (expected.arrays[name][index], before.arrays[name][index])
        strange = differences(found, allowed[0]) & differences(found, allowed[1])
        for earlier in _history(module, kernel, size, actual.seed, culprit, name, index) if strange.any() else ():
            strange &= differences(found, earlier)
        if strange.any():
            return Failure("stored after a fault", f"item {culprit} left {found} in {name}, not {allowed[0]}")
    for name, index in actual.elements_of(np.array(list(np.ndindex(size))), size):
        before.arrays[name][index] = actual.arrays[name][index]
    return compare_memory(actual, before, actual.places)


def _history(module, kernel, size, seed, culprit, name, index):
    """Some elements after each store of the culprit. A device may hold a store back, and a fault may then drop it."""
    data, states, store = Data(seed, size), [], KernelArray.__setitem__
    call = testing_devices.call_of(kernel, size, *module.arguments(data), group_size=module.GROUP_SIZE)

    def recorded(*arguments):
        store(*arguments)
        states.append(data.arrays[name][index].copy())

    with mock.patch.object(KernelArray, "__setitem__", recorded):
        Oracle(call, module.EVERY_ITEM_COUNTS).fault_of(culprit)
    return states
