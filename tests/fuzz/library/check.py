"""Chooses each call's layouts, axes and options by the seed. Totals are exact, so that their order cannot matter."""

import functools
import random

import numpy as np
import testing_devices
from conformance.support import differences

import lanewise as lw
from fuzz.failures import Failure, compare_arrays

_OPERATORS = {
    "f": (np.add, np.add, np.minimum, np.maximum, np.fmin, np.fmax),
    **dict.fromkeys("iu", (np.add, np.multiply, np.minimum, np.maximum, np.bitwise_xor, np.bitwise_and)),
}
_ODD_FLOATS = (np.nan, -np.nan, np.inf, -np.inf, -0.0)
_REPEATS = 3
"""The last is a call that native code knows."""


class Operands:
    def __init__(self, seed, shape):
        self.rng, self.numbers, self.shape = random.Random(seed), np.random.default_rng(seed), shape

    def operand(self, dtype):
        """It broadcasts to the shape."""
        first = self.rng.choice([0, 0, self.rng.randint(0, len(self.shape))])
        return self.array(dtype, tuple(1 if self.rng.random() < 0.15 else n for n in self.shape[first:]))

    def array(self, dtype, shape, is_wild=False):
        """Only a wild one has floats that are not small whole numbers."""
        array, most = self.blank(dtype, shape), self.rng.choice([2, 9, 2**62]) if is_wild else 9
        array[...] = self.numbers.integers(-most, most, shape).astype(dtype)
        if is_wild and array.dtype.kind == "f" and self.rng.random() < 0.5:
            array[...] = np.where(self.numbers.random(shape) < 0.1, self.numbers.choice(_ODD_FLOATS, shape), array)
        return array

    def blank(self, dtype, shape):
        """Half are dense. The others have their axes in any order, with gaps, or reversed."""
        if self.rng.random() < 0.5:
            return np.zeros(shape, dtype)
        order = self.rng.sample(range(len(shape)), len(shape))
        steps = [self.rng.choice([1, 1, 1, -1, 2]) for _ in shape]
        whole = np.zeros([shape[axis] * abs(steps[axis]) for axis in order], dtype).transpose(np.argsort(order))
        return whole[(*(slice(None, None, step) for step in steps), ...)]


def compare(module, kernel, size, seed, device):
    data, device = Operands(seed, size), testing_devices.open_device(device)
    operands = module.arguments(data)
    dtype = operands[0].dtype
    with np.errstate(all="ignore"):
        calls = [("vectorize", lw.vectorize(module.kernel), operands, module.kernel(*operands))]
        calls += [make(data, dtype) for make in (_reduction, _scan, _sorting)]
    for name, function, arguments, expected in calls:
        options = {"out": data.blank(expected.dtype, expected.shape)} if data.rng.random() < 0.3 else {}
        for found in _results(data.rng, device, functools.partial(function, **options), arguments):
            if (found.shape, found.dtype) != (expected.shape, expected.dtype):
                return Failure(f"wrong form of {name}", f"{found.dtype}{found.shape}, not {expected.shape}")
            if failure := compare_arrays(f"wrong result of {name}", name, found, expected, differences):
                layouts = [(each.shape, each.strides) for each in (*arguments, *options.values())]
                return failure._replace(details=f"{failure.details}\n{function} on {layouts}")
    return _reducing_launch(data, dtype, device) if data.rng.random() < 0.3 else None


def _results(rng, device, call, arguments):
    if rng.random() < 0.3:
        arguments = [lw.asarray(argument, device=device) for argument in arguments]
    if device is lw.device() and rng.random() < 0.6:
        return [np.array(call(*arguments)) for _ in range(_REPEATS)]
    with lw.Queue(device) as queue:
        result = call(*arguments, queue=queue)
    return [np.array(result)]


def _reduction(data, dtype):
    rng, ndim = data.rng, len(data.shape)
    x, op = data.array(dtype, data.shape), rng.choice(_OPERATORS[dtype.kind])
    axis = rng.choice([None, rng.randrange(-ndim, ndim), tuple(rng.sample(range(ndim), rng.randint(0, ndim)))])
    options = {"axis": axis, "keepdims": rng.random() < 0.3, "dtype": dtype}
    options |= {"initial": 3} if not x.size or rng.random() < 0.3 else {}
    return "reduce", functools.partial(lw.reduce, op=op, **options), [x], np.asarray(op.reduce(x, **options))


@lw.kernel
def _greatest_in_a_row(rows):
    return rows[lw.global_id(0) % len(rows)].max()


def _reducing_launch(data, dtype, device):
    """Its counts reach past several portions."""
    rng, op = data.rng, data.rng.choice([min, max, np.add])
    rows = data.array(dtype, (rng.randint(1, 70), rng.choice([1, 3, 40])), is_wild=op is not np.add)
    count = rng.choice([99, 1 << 18, 1 << 19, 3 << 18]) + rng.choice([0, 1, rng.randint(-98, 9999)])
    options = {"initial": 3} if rng.random() < 0.3 else {}
    expected = lw.reduce(np.resize(rows.max(axis=1), count), op, **options)
    found = lw.launch(_greatest_in_a_row, count, rows, reduce=op, device=device, **options)
    if found.dtype == expected.dtype and np.array_equal(found, expected, equal_nan=True):
        return None
    return Failure("wrong result of reduce=", f"{found!r}, not {expected!r}: {op} of {count} items, {options}")


def _scan(data, dtype):
    rng, ndim = data.rng, len(data.shape)
    x, op, axis = data.array(dtype, data.shape), rng.choice(_OPERATORS[dtype.kind]), rng.randrange(-ndim, ndim)
    options = rng.choice([{}, {"initial": 3}, {"initial": 3, "exclusive": True}])
    lines = np.moveaxis(x, axis, 0)
    lines = np.concatenate([np.full((1, *lines.shape[1:]), 3, dtype), lines]) if options else lines
    totals = op.accumulate(lines, dtype=dtype)
    totals = totals[:-1] if "exclusive" in options else totals[1:] if options else totals
    function = functools.partial(lw.scan, op=op, axis=axis, dtype=dtype, **options)
    return "scan", function, [x], np.moveaxis(totals, 0, axis)


def _sorting(data, dtype):
    rng, ndim = data.rng, len(data.shape)
    x, name = data.array(dtype, data.shape, is_wild=True), rng.choice(["sort", "argsort"])
    axis = None if rng.random() < 0.15 else rng.randrange(-ndim, ndim)
    return name, functools.partial(getattr(lw, name), axis=axis), [x], getattr(np, name)(x, axis, kind="stable")
