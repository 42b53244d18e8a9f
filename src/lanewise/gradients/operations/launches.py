"""A launch, and one whose items' values are summed. The compiler makes the kernels of their derivatives."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np

from lanewise.gradients.memory import moves
from lanewise.gradients.memory.blocks import Shadows
from lanewise.gradients.memory.stores import Layout, Room, Window
from lanewise.ir import ArraySpec
from lanewise.library.reduction import reduce
from lanewise.runtime.binding.sizes import lengths_of
from lanewise.runtime.device import Device
from lanewise.runtime.kernel.definition import Kernel
from lanewise.runtime.kernel.derived import derivatives_of, frozen
from lanewise.runtime.memory.array import Array
from lanewise.runtime.memory.layout import DType, Shape
from lanewise.runtime.memory.view import Operand, numpy_at
from lanewise.runtime.schedule.queue import Queue
from lanewise.targets.call import Axes, TypedKernel

from .base import Cotangents, Numbers, Operation, Perform
from .rows import Rows, narrowed, rows_of

Places = tuple[int, ...]
_HARD_OVERLAP = 1000
"""NumPy's measure of the work after which two arrays count as overlapping."""
LEAST_BLANK = 1 << 18
"""In bytes. A smaller shadow is zeroed too soon to repay another kernel's compile."""
_MOST_OWN_ELEMENTS = 16


class Leaves(NamedTuple):
    """Of one translation: the places of its arrays and numbers, and the indexes of the arrays that it uses."""

    arrays: Places
    numbers: Places
    dtypes: tuple[DType, ...]
    reads: Places
    writes: Places
    has_atomics: bool
    rows: Rows


def leaves_of(typed: TypedKernel) -> Leaves:
    found: Leaves | None = typed.programs.get(Leaves)
    if found is None:
        specs = [spec for _, spec in typed.signature.leaves()]
        found = typed.programs[Leaves] = Leaves(
            tuple(place for place, spec in enumerate(specs) if isinstance(spec, ArraySpec)),
            tuple(place for place, spec in enumerate(specs) if not isinstance(spec, ArraySpec)),
            tuple(spec.dtype for spec in specs),
            tuple(index for index, use in enumerate(typed.arrays) if use.read),
            tuple(index for index, use in enumerate(typed.arrays) if use.written),
            any(op.code == "atomic" for op in typed.function.body.walk()),
            rows_of(typed.function),
        )
    return found


class Launch(Operation):
    """Its numbers are the leaves that are no arrays."""

    def __init__(
        self, typed: TypedKernel, device: Device, size: object, windows: Sequence[Window], tracked_numbers: Places
    ) -> None:
        self._typed, self._device, self._size, self._group = typed, device, size, typed.signature.group_size
        self._axes = cast(Axes, size if isinstance(size, tuple) else (size,))
        self._shape = lengths_of(self._axes)
        self._leaves = leaves = leaves_of(typed)
        self.is_repeatable = not leaves.has_atomics
        self.has_rows = any(leaves.rows) and device.backend != "debug"  # Its derivative reads every element.
        arrays = [place for place, window in zip(leaves.arrays, windows, strict=True) if window.store.shadow]
        if not (arrays or tracked_numbers):
            super().__init__(windows, leaves.reads, leaves.writes)
            return
        tracked = tuple(sorted([*arrays, *tracked_numbers]))
        self._derivatives = found = derivatives_of(typed, tracked, self._overlaps(windows), device.backend == "debug")
        index_of = leaves.arrays.index
        needs, tracks = [*map(index_of, found.reads)], [*map(index_of, found.results)]
        super().__init__(windows, leaves.reads, leaves.writes, needs if tracks else (), tracks)
        self.spoils = [*map(index_of, found.spoils)]
        self._given = found.reads + leaves.numbers
        """The leaves that differ between two of its runs."""
        self._shadowed_numbers = [
            (at, leaves.numbers.index(place), leaves.dtypes[place])
            for at, place in enumerate(found.shadowed, len(leaves.dtypes))
            if place in tracked_numbers
        ]
        """For each: the place of its shadow among the arguments, its index among the numbers, and its type."""

    def read(self, numbers: Numbers) -> Sequence[Window]:
        return narrowed(self.windows, self._leaves.rows.read, numbers)

    def written(self, numbers: Numbers) -> Sequence[Window]:
        return narrowed(self.windows, self._leaves.rows.written, numbers)

    def _overlaps(self, windows: Sequence[Window]) -> tuple[Places, ...]:
        if len({window.store for window in windows}) == len(windows):
            return ()
        pairs = itertools.combinations(zip(self._leaves.arrays, windows, strict=True), 2)
        return tuple(
            (one, other)
            for (one, a), (other, b) in pairs
            if a.store is b.store and a.low < b.high and b.low < a.high and _may_meet(a.layout, b.layout)
        )

    def again(self, arrays: Sequence[Array], numbers: Numbers) -> None:
        moves.start(self._frozen, self._size, tuple(self._flat(arrays, numbers)), self._group, self._device)

    @functools.cached_property
    def _frozen(self) -> Kernel:
        return frozen(self._typed, prints=False)

    def _flat(self, arrays: Sequence[object], numbers: Numbers) -> list[object]:
        flat: list[object] = [None] * len(self._leaves.dtypes)
        for place, value in zip(self._leaves.arrays + self._leaves.numbers, (*arrays, *numbers), strict=True):
            flat[place] = value
        return flat

    def pull(self, sweep: Cotangents, needed: Sequence[Array], numbers: Numbers) -> None:
        args, launches = sweep.notes.get(self) or self._note(sweep, numbers)
        args = args.copy()
        for place, value in zip(self._given, (*needed, *numbers)):  # noqa: B905 - the check would cost time
            args[place] = value
        for at, index, dtype in self._shadowed_numbers:
            room = Room(self._device, "device", math.prod(self._shape) * dtype.itemsize)
            args[at] = sweep.parts(
                numbers[index]._node, (index, self._shape, dtype, self._device), room, self._shape, dtype
            )
        flat = tuple(args)
        for kernel, size in launches:
            moves.start(kernel, size, flat, self._group, self._device)

    def _note(self, sweep: Cotangents, numbers: Numbers) -> tuple[list[object], list[tuple[Kernel, object]]]:
        """The arguments and launches of its way back, which the sweep keeps if they will serve again."""
        blank = tuple([place for place in self._derivatives.owners if self._start_blank(sweep.shadows, place)])
        note = self._pulling(sweep.shadows, numbers), self._derivatives.backward(self._size, blank)
        if not (self.changes or blank):
            sweep.notes[self] = note
        return note

    def _start_blank(self, shadows: Shadows, place: int) -> bool:
        """Whether the items are to zero this leaf's shadow, which spares a pass over it."""
        index = self._leaves.arrays.index(place)
        store, layout, _, _ = self.windows[index]
        if store.room.nbytes < LEAST_BLANK or self.stores.count(store) > 1:
            return False
        axes = [range(axis) if isinstance(axis, int) else axis for axis in self._axes]
        is_covered = axes == [range(layout.shape[axis]) for axis in self._derivatives.owners[place]]
        is_narrow = math.prod(layout.shape) <= _MOST_OWN_ELEMENTS * math.prod(self._shape)
        return is_covered and is_narrow and shadows.start_blank(self.shadows[index], layout)

    def _pulling(self, shadows: Shadows, numbers: Numbers) -> list[object]:
        """The backward pass's arguments, with stand-ins for the arrays, which it may not touch."""
        own = self._shadows_by_place(shadows)
        arrays = [
            own[place] if place in own else stand_in(window.layout.shape, window.layout.dtype, self._device)
            for place, window in zip(self._leaves.arrays, self.windows, strict=False)
        ]
        return self._flat(arrays, numbers) + [own.get(place) for place in self._derivatives.shadowed]

    def _shadows_by_place(self, shadows: Shadows) -> dict[int, Array]:
        shadowed = self._derivatives.shadowed
        return {place: self.shadow(shadows, k) for k, place in enumerate(self._leaves.arrays) if place in shadowed}

    def push(
        self, tangents: Shadows, arrays: Sequence[Operand], numbers: Numbers, perform: Perform, queue: Queue | None
    ) -> object:
        return self._push(self._shadows_by_place(tangents), arrays, numbers, queue)

    def _push(self, own: dict[int, Array], arrays: Sequence[Operand], numbers: Numbers, queue: Queue | None) -> object:
        args = self._flat(arrays, numbers) + [own.get(place) for place in self._derivatives.shadowed]
        for at, index, _ in self._shadowed_numbers:
            args[at] = type(numbers[index]._value)(numbers[index]._node.tangent)
        return moves.run(self._derivatives.forward, self._size, tuple(args), self._group, self._device, queue)


class Sum(Launch):
    """The kernel stores each item's value along the last axis of its first array. The first window is for their sum.

    It makes that array only to run again, or for tangents. Each value has the sum's cotangent, which takes no memory.
    """

    def __init__(
        self,
        typed: TypedKernel,
        device: Device,
        size: object,
        windows: Sequence[Window],
        tracked_numbers: Places,
        start: Sequence[np.generic],
    ) -> None:
        """`start` has each element's initial value."""
        super().__init__(typed, device, size, windows, tracked_numbers)
        self._start, self.has_rows = start, False
        self._values = (*windows[0].layout.shape, math.prod(self._shape)), windows[0].layout.dtype

    def again(self, arrays: Sequence[Array], numbers: Numbers) -> None:
        super().again([values := Array._new(*self._values, self._device), *arrays[1:]], numbers)
        _sum_into(arrays[0], values, self._start)

    def pull(self, sweep: Cotangents, needed: Sequence[Array], numbers: Numbers) -> None:
        if 0 in self.needs:
            needed = [Array._new(*self._values, self._device), *needed[1:]]
        super().pull(sweep, needed, numbers)

    def _pulling(self, shadows: Shadows, numbers: Numbers) -> list[object]:
        args, found = super()._pulling(shadows, numbers), self._derivatives
        if 0 not in found.shadowed:
            args[0] = stand_in(*self._values, self._device)
            return args
        spread = moves.broadcast(cast(Array, args[0])[..., None], self._values[0])
        if 0 in found.consumes or 0 in found.reads:
            moves.add(dense := Array._new(*self._values, self._device), spread, is_blank=True)
            spread = dense
        args[0] = args[len(self._leaves.dtypes)] = spread
        return args

    def push(
        self, tangents: Shadows, arrays: Sequence[Operand], numbers: Numbers, perform: Perform, queue: Queue | None
    ) -> object:
        own, values = self._shadows_by_place(tangents), Array._new(*self._values, self._device)
        if (total := own.get(0)) is not None:
            own[0] = Array._new(*self._values, self._device)
            moves.zero(own[0])
        self._push(own, [values, *arrays[1:]], numbers, queue)
        if total is not None:
            _sum_into(total, own[0], [0] * total.size)
        _sum_into(arrays[0], values, self._start)
        return None


def _sum_into(out: Operand, values: Array, start: Numbers) -> None:
    for index, initial in zip(np.ndindex(out.shape), start, strict=True):
        reduce(values[index], initial=initial, out=cast(Array, out)[(*index, ...)])


def stand_in(shape: Shape, dtype: DType, device: Device) -> Array:
    """An array that takes no memory."""
    return _one(dtype, device)._view(0, shape, (0,) * len(shape))


@functools.lru_cache(maxsize=64)
def _one(dtype: DType, device: Device) -> Array:
    return Array._new((), dtype, device)


@functools.lru_cache(maxsize=256)
def _may_meet(*layouts: Layout) -> bool:
    base = 1 << 47  # Any address will do, since nothing is read.
    a, b = (numpy_at(base + offset, shape, strides, dtype, True, None) for offset, shape, strides, dtype in layouts)
    return bool(np.may_share_memory(a, b, max_work=_HARD_OVERLAP))  # type: ignore[arg-type]
