"""The types of arrays, whose axes have names for lengths, and the views that turn one shape into another."""

import math
from typing import NamedTuple

LENGTHS = {"none": (0, 2), "one": (1, 1), "short": (1, 5), "medium": (6, 20), "long": (30, 140), "vast": (1000, 2200)}
"""The least and most that a launch gives an axis, by the stem of its name."""


class Axis(NamedTuple):
    length: str
    least: int
    most: int
    base: "Axis | None" = None
    """It is made from this one: by `selector`, or else by adding one or by doubling."""
    selector: str = ""
    """The variable that holds a slice or a mask."""

    @property
    def is_literal(self):
        return self.length.isdigit()

    @property
    def is_masked(self):
        return self.selector.startswith("mask")

    @property
    def stored(self):
        """The axis of an argument that can hold it."""
        return self.base if self.selector else self

    @property
    def padded(self):
        return Axis(f"({self.length} + 1)", self.least + 1, self.most + 1, self)

    @property
    def doubled(self):
        return Axis(f"(2 * {self.length})", 2 * self.least, 2 * self.most, self)


def literal(length):
    return Axis(str(length), length, length)


class Type(NamedTuple):
    dtype: str
    shape: tuple[Axis, ...] = ()

    def __str__(self):
        """What makes one from a number, for the shrinker."""
        return f"(lambda v: np.full({self.lengths}, v, {self.dtype}))" if self.shape else self.dtype

    @property
    def lengths(self):
        return f"({''.join(f'{axis.length}, ' for axis in self.shape).strip()})"

    @property
    def most(self):
        return math.prod(axis.most for axis in self.shape)

    @property
    def kind(self):
        return self.dtype.removeprefix("np.")[0]

    def of(self, dtype):
        return self._replace(dtype=dtype)

    def shaped(self, *shape):
        return self._replace(shape=shape)

    def with_axis(self, place, axis, replacing=0):
        return self.shaped(*self.shape[:place], axis, *self.shape[place + replacing :])


def subscript(place, part):
    return f"[{':, ' * place}{part}]"


def view(rng, have, want):
    """A subscript that takes a view of the shape `want` from one of the shape `have`; None if there is none."""
    for is_turned in rng.choice([(False, True), (False, True), (True, False)]):
        parts = _parts(rng, have, want[::-1] if is_turned else want)
        if parts is not None:
            index = "" if set(parts) <= {":"} and rng.random() < 0.8 else f"[{', '.join(parts) or '...'}]"
            return index + ".T" * (is_turned and len(want) > 1)
    return None


def _parts(rng, have, want):
    if want and want[0].length == "1" and (rest := _parts(rng, have, want[1:])) is not None:
        return ["None", *rest]
    if not have:
        return None if want else []
    axis, options = have[0], []
    if want and (slices := _slices(axis, want[0])):
        options.append((rng.choice(slices), want[1:]))
    if axis.least:
        options.append((rng.choice(["0", "-1", f"i % {axis.length}", f"{axis.length} // 2"]), want))
    rng.shuffle(options)
    for part, left in options:
        if (rest := _parts(rng, have[1:], left)) is not None:
            return [part, *rest]
    return None


def _slices(have, want):
    if have == want:
        return [":", ":", ":", ":", "::-1", f": {want.length} + 2"]
    if have == want.padded:
        return ["1:", ":-1", "1:", ":-1", f": {want.length}", ":0:-1"]
    if have == want.doubled:
        return ["::2", "1::2", f"{want.length} :", f": {want.length}", "::-2"]
    return [want.selector] if want.base == have and want.selector and not want.is_masked else []
