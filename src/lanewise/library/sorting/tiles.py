"""A radix pass on a GPU: a group ranks a tile's keys by votes, and orders them locally so that it stores whole runs."""

import numpy as np

from lanewise import language as lw
from lanewise.library.arguments import Element, Elements
from lanewise.library.kernels.values import line_of, unravel
from lanewise.runtime.device import Device
from lanewise.runtime.job import Job, Operand
from lanewise.runtime.kernel.definition import kernel
from lanewise.runtime.memory.layout import DType

from .keys import Coding, digit_of

_GROUP, _LANES = 256, 32
"""A group has an item for each digit."""
_TEAMS = _GROUP // _LANES
_MOST_FOR_A_SUB_GROUP, _ADDED_AT_ONCE = 256, 8
_MOST_ROWS, _COUNTERS_BYTES = 16, 12 * 1024


def fit_tiles(device: Device) -> bool:
    return device.kind == "gpu" and device.max_group_size >= _GROUP and device.local_memory >= 2 * _COUNTERS_BYTES


class Tiles:
    def __init__(self, job: Job, coding: Coding, x: Operand, index: DType) -> None:
        length, lines = x.shape[-1], x.size // x.shape[-1]
        room = (job.device.local_memory - _COUNTERS_BYTES) // (_GROUP * (x.dtype.itemsize + index.itemsize))
        self._job, self._coding, self._rows = job, coding, min(room, _MOST_ROWS)
        tiles = -(-length // (self._rows * _GROUP))
        self._size = lines * tiles * _GROUP
        self._counts = job.scratch("counts", (lines, 256, tiles), index)
        self._totals = job.scratch("totals", (lines * 256,), index)
        self._adders = _LANES if tiles <= _MOST_FOR_A_SUB_GROUP else _GROUP

    def move(
        self, digit: int, keys: Operand, places: Operand | None, to_keys: Operand | None, to_places: Operand | None
    ) -> None:
        job, common = self._job, (self._size, self._coding, self._rows, digit)
        job.launch(_count, *common, self._counts, keys, group_size=_GROUP)
        job.launch(_add_up, self._totals.size * self._adders, self._counts, self._totals, group_size=self._adders)
        job.launch(_move, *common, self._counts, self._totals, keys, places, to_keys, to_places, group_size=_GROUP)


@kernel(checked=False)
def _count(coding: lw.Const[Coding], rows: lw.Const[int], digit: int, counts: Elements, lines: Elements) -> None:
    line, tile = unravel(lw.group_id(0), (counts.shape[0], counts.shape[2]))
    keys, own, tally = line_of(lines, line), lw.local_id(0), lw.local_array(256, np.int32)
    top = tile * rows * _GROUP
    count = np.int32(min(len(keys) - top, rows * _GROUP))
    mine = tuple(np.int32(row * _GROUP + own) for row in range(rows))
    values = _loaded(keys, top, mine, count)
    tally[own] = 0
    lw.barrier()
    for k, value in zip(mine, values, strict=True):
        if k < count:
            lw.atomic.add(tally, digit_of(value, coding, digit), 1)
    lw.barrier()
    counts[line, own, tile] = tally[own]


@kernel(checked=False)
def _add_up(all_counts: Elements, totals: Elements) -> None:
    """A group turns one digit's counts into running totals."""
    counts, carry = line_of(all_counts, lw.group_id(0)), all_counts.dtype.type(0)
    for top in range(0, len(counts), _ADDED_AT_ONCE * lw.group_size(0)):
        first = top + _ADDED_AT_ONCE * lw.local_id(0)
        own = tuple(counts[first + k] if first + k < len(counts) else 0 for k in range(_ADDED_AT_ONCE))
        running = carry + lw.group.scan(sum(own), exclusive=True)
        for k, count in enumerate(own):
            running += count
            if first + k < len(counts):
                counts[first + k] = running
        carry = lw.group.broadcast(running, lw.group_size(0) - 1)
    if lw.local_id(0) == 0:
        totals[lw.group_id(0)] = carry


@kernel(sub_group_size=_LANES, checked=False)
def _move(
    coding: lw.Const[Coding],
    rows: lw.Const[int],
    digit: int,
    ends: Elements,
    totals: Elements,
    lines: Elements,
    places: Elements | None,
    to_keys: Elements | None,
    to_places: Elements | None,
) -> None:
    line, tile = unravel(lw.group_id(0), (ends.shape[0], ends.shape[2]))
    keys, index, top = line_of(lines, line), ends.dtype.type, tile * rows * _GROUP
    own, team, count = lw.local_id(0), lw.sub_group.id(), np.int32(min(len(keys) - top, rows * _GROUP))
    counters, offsets = lw.local_array((_TEAMS, 256), np.int32), lw.local_array(256, ends.dtype)
    staged = lw.local_array(rows * _GROUP, keys.dtype)
    staged_places = None if to_places is None else lw.local_array(rows * _GROUP, ends.dtype)

    mine = tuple(np.int32((team * rows + row) * _LANES + lw.sub_group.lane()) for row in range(rows))
    values = _loaded(keys, top, mine, count)
    end, whole = ends[line, own, tile], totals[line * 256 + own]
    for other in range(_TEAMS):
        counters[other, own] = 0
    lw.barrier()
    # What lies past the end has the last digit, and so is ranked last.
    digits = tuple(digit_of(values[r], coding, digit) if mine[r] < count else np.uint32(255) for r in range(rows))
    ranks = tuple(_rank(counters[team], each) for each in digits)
    origins = (
        tuple(index(top + k) for k in mine) if places is None else _loaded(line_of(places, line), top, mine, count)
    )
    lw.barrier()

    tallies = tuple(counters[other, own] for other in range(_TEAMS))
    total = sum(tallies)
    through, through_line = lw.group.scan((total, whole), lambda a, b: (a[0] + b[0], a[1] + b[1]))
    start = through - total
    offsets[own] = through_line - whole + end - (count if own == 255 else through)
    for other, tally in enumerate(tallies):
        counters[other, own] = start
        start += tally
    lw.barrier()
    for value, origin, each, rank in zip(values, origins, digits, ranks, strict=True):
        staged[counters[team, each] + rank] = value
        if staged_places is not None:
            staged_places[counters[team, each] + rank] = origin
    lw.barrier()

    for row in range(rows):
        if (k := np.int32(row * _GROUP + own)) < count:
            place = offsets[digit_of(staged[k], coding, digit)] + k
            if to_keys is not None:
                line_of(to_keys, line)[place] = staged[k]
            if to_places is not None and staged_places is not None:
                line_of(to_places, line)[place] = staged_places[k]


def _loaded(line: Elements, top: int, places: tuple[np.int32, ...], count: np.int32) -> tuple[Element, ...]:
    """Past the end it repeats the last."""
    if count == len(places) * _GROUP:
        return tuple(line[top + k] for k in places)
    return tuple(line[top + min(k, count - 1)] for k in places)


def _rank(counters: Elements, digit: np.uint32) -> np.int32:
    """How many keys with this digit the sub-group has had before this one."""
    alike = ~np.uint32(0)
    for bit in (1, 2, 4, 8, 16, 32, 64, 128):
        votes = lw.sub_group.ballot(digit & bit != 0)
        alike &= votes if digit & bit != 0 else ~votes
    earlier = np.int32((alike & (np.uint32(1) << np.uint32(lw.sub_group.lane())) - 1).bit_count())
    known: np.int32 = counters[digit]
    lw.sub_group.barrier()
    if earlier == 0:
        counters[digit] = known + np.int32(alike.bit_count())
    lw.sub_group.barrier()
    return known + earlier
