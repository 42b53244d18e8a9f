"""The arguments of one launch: awkward values, in any layout, between guard pages."""

import math
import zlib

import numpy as np
from conformance.support import edges, guarded

from fuzz.arrays.shapes import LENGTHS


class Data:
    """Each argument depends only on the seed and its own name, so dropping one leaves the others as they were."""

    def __init__(self, seed, size):
        self.seed, self.items = seed, math.prod(size)
        self.arrays = {}
        self.allocations = {}
        """By name, all the memory around each array."""
        self.places = {}
        """By name, the index of an item's own elements in each output, and their number."""
        self.item_axes = {}
        """By name, the axis of each `part` that has a place for each item, if one has."""
        self._gaps = {}

    def __getitem__(self, name):
        return self.items if name == "items" else self.length(name)

    def length(self, name):
        least, most = LENGTHS[name.rstrip("0123456789")]
        return int(self.rng(name).integers(least, most + 1))

    def part(self, name, dtype, lengths, item_axis):
        self.item_axes[name] = item_axis
        return self.array(name, dtype, tuple(eval(length, {}, self) for length in lengths))

    def scalar(self, name, kind):
        rng = self.rng(name)
        if kind is int:
            near = rng.choice([0, 0, 0, 0, 0, 2**15, 2**31, 2**31, -(2**31), 2**32, 2**53, 2**62])
            return int(near + (rng.integers(-200, 20) if near else rng.integers(-3, 12)))
        return kind(self.values(rng, np.dtype(kind), 1)[0])

    def array(self, name, dtype, shape, beside=None):
        rng = self.rng(name)
        gaps = self._gaps.get(beside)
        if gaps is not None and gaps.size >= np.prod(shape):
            return gaps[: np.prod(shape)].reshape(shape)
        layout = rng.choice(["plain", "reversed", "columns", "padded", "alternate"], p=[0.72, 0.07, 0.07, 0.07, 0.07])
        outer = {"padded": (*shape[:-1], shape[-1] + 3), "alternate": (*shape, 2), "columns": shape[::-1]}
        outer = outer.get(layout, shape)
        values = self.values(rng, np.dtype(dtype), np.prod(outer)).reshape(outer)
        whole = self.allocations[name] = self.placed(name, guarded(values, rng.random() < 0.6))
        if layout == "alternate":
            self._gaps[name], whole = whole.reshape(-1)[::2], whole[..., 1]
        views = {"reversed": whole[..., ::-1], "columns": whole.T, "padded": whole[..., 2:-1]}
        self.arrays[name] = views.get(layout, whole)
        return self.arrays[name]

    def output(self, name, dtype, shape, place, channels):
        self.places[name] = place, channels
        return self.array(name, dtype, shape)

    def alias(self, name, dtype):
        array = self.arrays[name]
        return array if array.dtype == dtype else array.view(dtype)

    def placed(self, name, values):
        return values

    def elements_of(self, ids, size):
        """For each output, its name and the index of the elements of these items, which are the rows of `ids`."""
        names = {f"g{axis}": ids[:, axis, None] for axis in range(len(size))}
        names |= {f"n{axis}": extent for axis, extent in enumerate(size)}
        for name, (place, count) in self.places.items():
            index = np.array(np.broadcast_arrays(*eval(f"{place},", names | {"c": np.arange(count)})))
            exists = (index.T < self.arrays[name].shape).all(axis=-1).T
            yield name, tuple(index[:, exists])

    def values(self, rng, dtype, count):
        return _values(rng, dtype, count)

    def rng(self, name):
        return np.random.default_rng([self.seed, zlib.crc32(name.encode())])


def _values(rng, dtype, count):
    if dtype.kind == "b":
        return rng.random(count) < 0.5
    if dtype.kind == "c":
        return _values(rng, np.dtype(f"f{dtype.itemsize // 2}"), 2 * count).view(dtype)
    small = rng.integers(-3 if dtype.kind == "i" else 0, 12, count) if dtype.kind in "iu" else rng.normal(1, 4, count)
    any_bits = rng.integers(0, 256, count * dtype.itemsize, np.uint8).view(dtype)
    wildness, draw = rng.choice([0, 0.05, 0.3, 0.9]), rng.random(count)
    awkward = np.where(draw < wildness / 2, rng.choice(edges(dtype), count), any_bits)
    values = np.where(draw < wildness, awkward, small.astype(dtype))
    return np.where(values == values, values, dtype.type(np.nan)) if dtype.kind == "f" else values
