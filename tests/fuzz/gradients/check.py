"""Compares a function's values, `lw.vjp` and `lw.jvp` with the oracle's, and the two modes with each other."""

import functools
from unittest import mock

import numpy as np
import testing_devices

import lanewise as lw
from fuzz.data import Data
from fuzz.failures import Failure
from fuzz.gradients.oracle import Oracle, numbers_of
from lanewise.gradients.operations import launches
from lanewise.targets.debug.derivatives.tape import plain
from lanewise.targets.debug.structures import mapped

_TOLERANCES = {"float32": 1e-4, "float64": 1e-11}
"""As a share of the sum of the sizes of a derivative's terms."""
_LARGEST = 1e12
"""Beyond this, a term may have overflowed on one side only."""


class GradientData(Data):
    """Numbers near 1. `place` takes the name and value of each allocation and scalar, and gives what stands for it."""

    def __init__(self, seed, size, host, place):
        super().__init__(seed, size)
        self.host, self.placed = host, place

    def scalar(self, name, kind):
        return int(self.rng(name).integers(0, 9)) if kind is int else self.placed(name, super().scalar(name, kind))

    def noise(self, dtype):
        """Memory that Lanewise does not own."""
        return self.values(self.rng("noise"), np.dtype(dtype), self.items)

    def values(self, rng, dtype, count):
        real, imaginary = rng.normal(0.2, 1, (2, count))
        values = {"f": real, "c": real + 1j * imaginary, "b": real > 0}
        return values.get(dtype.kind, rng.integers(0, 6, count)).astype(dtype)

    def is_chosen(self, question, probability):
        return self.rng(question).random() < probability


class _OnDevice:
    """`lw`, for one device."""

    def __init__(self, device):
        self.launch, self.Queue = functools.partial(lw.launch, device=device), functools.partial(lw.Queue, device)

    def __getattr__(self, name):
        return getattr(lw, name)


def compare(module, kernel, size, seed, device):
    with mock.patch.object(launches, "LEAST_BLANK", 0 if seed % 4 else launches.LEAST_BLANK):
        return _compare(module, kernel, size, seed, device)


def _compare(module, kernel, size, seed, device):
    device, oracle, primals, starts = testing_devices.open_device(device), Oracle(), {}, {}

    def run(host, place, hold=lambda value: value):
        data = GradientData(seed, size, host, place)
        arguments = mapped(hold, module.arguments(data))
        return module.chain(*arguments) if kernel is None else _launches(module, kernel, size, data, arguments, hold)

    def chosen(name, value):
        is_float = np.asarray(value).dtype.kind == "f"
        if not (module.MODES and is_float and (not primals or Data(seed, size).rng(f"track {name}").random() < 0.8)):
            return value
        primals[name], starts[name] = _on(device, value), np.array(value)
        return oracle.track(value)

    def function(*tracked):
        given = dict(zip(primals, tracked, strict=True))
        results = run(_OnDevice(device), lambda name, value: given[name] if name in given else _on(device, value))
        for name, original in primals.items():
            if isinstance(original, lw.Array) and Data(seed, size).rng(f"disturb {name}").random() < 0.3:
                original[...] = 9  # The tracked copy may share its memory.
                primals[name] = _on(device, starts[name])
        return results

    expected = oracle.perform(lambda: run(oracle, chosen, oracle.held))
    values = np.array(list(map(plain, numbers_of(expected))), float)
    tolerance, rng = _TOLERANCES[module.PRECISION], np.random.default_rng(seed)
    if not module.MODES:
        return _disagreement("value", function(), values, abs(values), 100 * tolerance)
    products = []
    for mode in module.MODES:
        direction = _direction(rng, expected if mode == "vjp" else primals.values())
        if mode == "vjp":
            results, pullback = _within_memory(function, primals.values(), getattr(module, "MEMORY", None))
            found = pullback(tuple(_on(device, part) for part in direction))
        else:
            results, found = lw.jvp(function, tuple(primals.values()), tuple(_on(device, part) for part in direction))
        if failure := _disagreement(
            "argument", primals.values(), _flat(starts.values()), 0 * _flat(starts.values()), 0
        ):
            return failure
        wanted, bound = oracle.derivatives(mode, expected, _flat(direction))
        names = list(primals) if mode == "vjp" else None
        if failure := _disagreement("value", results, values, abs(values), 100 * tolerance):
            return failure
        if failure := _disagreement(mode, found, wanted, bound, tolerance, names):
            return failure
        products.append((_flat(direction), _flat(found), bound))
    return _unlike_transposes(*products, tolerance) if len(products) == 2 else None


def _launches(module, kernel, size, data, arguments, hold):
    """The function for a lone kernel. It gives the outputs, and then spoils some of the other arrays."""
    for _ in range(module.REPEATS):
        data.host.launch(kernel, size, *arguments, group_size=module.GROUP_SIZE)
    results = []
    for name, array in data.allocations.items():
        if name.startswith(("out", "own", "cells")) or data.is_chosen(f"give {name}", 0.1):
            results += [hold(array)] * (array.dtype.kind in "fc")
        elif not data.is_chosen(f"keep {name}", 0.6):
            hold(array)[...] = 1
    return tuple(results)


def _within_memory(function, primals, memory):
    """Under the first cap that is enough, of a series that doubles."""
    try:
        return lw.vjp(function, *primals, memory=memory)
    except MemoryError:
        return _within_memory(function, primals, 2 * memory)


def _on(device, value):
    return lw.asarray(value, device=device, copy=True) if isinstance(value, np.ndarray) else value


def _direction(rng, models):
    """Some elements are 0, which must stop an infinite partial derivative, and a complex number's all are."""
    for_each = []
    for model in models:
        shape, dtype = (model.shape, model.dtype) if hasattr(model, "shape") else ((), np.asarray(plain(model)).dtype)
        values = (rng.normal(0, 1, shape) * (rng.random(shape) < 0.9) * (dtype.kind == "f")).astype(dtype)
        for_each.append(values if shape else type(plain(model))(values))
    return for_each


def _flat(values):
    arrays = [value.to_numpy() if isinstance(value, lw.Array) else np.asarray(value) for value in values]
    parts = [np.stack([a.real, a.imag], -1) if a.dtype.kind == "c" else a for a in arrays]
    return np.concatenate([np.zeros(0), *(part.ravel() for part in parts)])


def _disagreement(what, found, wanted, bound, tolerance, names=None):
    flat = _flat(found)
    with np.errstate(invalid="ignore"):
        wrong = np.flatnonzero((bound < _LARGEST) & ~(abs(flat - wanted) <= tolerance * (bound + 1)))
    titles = zip(names or (f"result {k}" for k in range(len(found))), found, strict=True)
    places = [f"{name}, number {k}," for name, value in titles for k in range(len(_flat([value])))]
    lines = [f"{places[k]} is {flat[k]}, not {wanted[k]} (terms of {bound[k]:.3g})" for k in wrong[:4]]
    return Failure(f"wrong {what}", "\n".join([*lines, f"{len(wrong)} of {len(flat)} differ"])) if lines else None


def _unlike_transposes(reverse, forward, tolerance):
    (cotangent, gradient, bound), (tangent, pushed, _) = reverse, forward
    with np.errstate(all="ignore"):
        one, other, most = gradient @ tangent, cotangent @ pushed, (bound + 1) @ abs(tangent)
    is_wrong = most < _LARGEST and abs(one - other) > 2 * tolerance * most
    return Failure("modes differ", f"reverse mode gives {one}, and forward mode {other}") if is_wrong else None
