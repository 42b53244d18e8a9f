"""Lays the arguments out by the seed, and compares each field with what NumPy leaves there."""

import contextlib

import numpy as np
import testing_devices
from conformance.support import between_guards, differences, run_in_python

import lanewise as lw
from fuzz.data import Data
from fuzz.failures import compare_arrays

with contextlib.suppress(ImportError):
    import ml_dtypes  # noqa: F401 - NumPy then knows the name "bfloat16"


class ElementData(Data):
    def records(self, name, fields):
        rng = self.rng(name)
        self.arrays[name] = array = self._placed(rng, _structure(rng, fields), (self.items, 2))
        for field in _fields_of(array).values():
            field[...] = self.values(rng, field.dtype.newbyteorder("="), field.size).reshape(field.shape)
        return array[::-1] if rng.random() < 0.1 else array

    def loose(self, name, code):
        """A scalar, an array of no axes or a column, as its name says."""
        rng, shape = self.rng(name), (self.items,) * name.startswith("column")
        array = self._placed(rng, _in_some_order(rng, code), shape)
        array[...] = self.values(rng, np.dtype(code), array.size).reshape(shape)
        return array[()] if name.startswith("scalar") else array

    def values(self, rng, dtype, count):
        """Times stay near the epoch, since NumPy's versions differ on what an overflow gives."""
        if dtype.kind in "mM":
            return np.where(rng.random(count) < 0.1, -(2**63), rng.integers(-900, 900, count)).view(dtype)
        return super().values(rng, np.dtype(np.float32) if dtype.kind == "V" else dtype, count).astype(dtype)

    def _placed(self, rng, dtype, shape):
        spare = int(rng.choice([0, 0, 0, 1, 2, 4]))
        return np.ndarray(shape, dtype, between_guards(int(np.prod(shape)) * dtype.itemsize + spare))


def compare(module, kernel, size, seed, device):
    actual, expected = ElementData(seed, size), ElementData(seed, size)
    outer, start, step = module.IDS
    axes = (*[1] * outer, range(start, start + step * size[0], step) if start else size[0])
    with np.errstate(all="ignore"):
        run_in_python(module.kernel, axes, *module.arguments(expected))
        lw.launch(kernel, axes, *module.arguments(actual), device=testing_devices.open_device(device))
    for name in actual.arrays:
        found, wanted = (_fields_of(data.arrays[name], name) for data in (actual, expected))
        for title in found:
            if failure := compare_arrays("wrong result", title, found[title], wanted[title], _differ):
                return failure
    return None


def _in_some_order(rng, code):
    return np.dtype(code).newbyteorder(">" if rng.random() < 0.25 and code != "bfloat16" else "=")


def _structure(rng, fields):
    members = {}
    for (key, *rest), code, length in fields:
        own = [(field[0][1:], *field[1:]) for field in fields if field[0][0] == key]
        members[key] = _structure(rng, own) if rest else (_in_some_order(rng, code), (length,) * bool(length))
    return np.dtype(list(members.items()), align=rng.random() < 0.5)


def _fields_of(array, title=""):
    if array.dtype.names is None:
        return {title: array}
    return {k: v for name in array.dtype.names for k, v in _fields_of(array[name], f"{title}[{name!r}]").items()}


def _differ(found, wanted):
    plain = {"V": np.float32, "m": np.int64, "M": np.int64}.get(found.dtype.kind, found.dtype)
    return differences(found.astype(plain), wanted.astype(plain))
