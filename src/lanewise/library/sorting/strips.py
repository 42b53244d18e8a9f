"""A radix pass on a CPU: a thread walks a long strip of a line, and sends each key to the next place for its digit."""

import numpy as np

from lanewise import language as lw
from lanewise.library.arguments import Elements
from lanewise.library.kernels.values import line_of, places_below, unravel
from lanewise.runtime.job import Job, Operand
from lanewise.runtime.kernel.definition import kernel
from lanewise.runtime.memory.layout import DType

from .keys import Coding, digit_of

_SHORTEST, _STRIPS_OF_A_CORE = 2**12, 2
_GANG, _BATCH, _TALLIES = 32, 1024, 4
_AT_ONCE = 4


class Strips:
    def __init__(self, job: Job, coding: Coding, x: Operand, index: DType) -> None:
        length, lines = x.shape[-1], x.size // x.shape[-1]
        strips = min(-(-length // _SHORTEST), -(-_STRIPS_OF_A_CORE * job.device.compute_units // lines))
        self._job, self._coding, self._groups = job, coding, lines * strips
        self._length = lw.round_up(-(-length // strips), _GANG)
        self._counts = job.small_scratch("counts", (lines, strips, 256), index)

    def move(
        self, digit: int, keys: Operand, places: Operand | None, to_keys: Operand | None, to_places: Operand | None
    ) -> None:
        launch, common = self._job.launch, (self._coding, digit, self._length, self._counts, keys)
        launch(_count, self._groups * _GANG, *common, group_size=_GANG)
        launch(_move, self._groups * _GANG, *common, places, to_keys, to_places, group_size=_GANG)


def _take_digits(digits: Elements, batch: Elements, coding: Coding, digit: int) -> None:
    """All the lanes work them out, for the one that follows them."""

    def take(k: int) -> None:
        digits[k] = digit_of(batch[k], coding, digit)

    lw.barrier()
    places_below(len(batch), take)
    lw.barrier()


@kernel(checked=False)
def _count(coding: lw.Const[Coding], digit: int, length: int, counts: Elements, lines: Elements) -> None:
    line, strip = unravel(lw.group_id(0), counts.shape[:2])
    keys, own = line_of(lines, line)[strip * length : (strip + 1) * length], lw.local_id(0)
    digits, tallies = lw.local_array(_BATCH, np.uint32), lw.local_array((_TALLIES, 256), counts.dtype)
    for first in range(0, 256, _GANG):
        for tally in range(_TALLIES):
            tallies[tally, first + own] = 0
    for first in range(0, len(keys), _BATCH):
        batch = keys[first : first + _BATCH]
        _take_digits(digits, batch, coding, digit)
        if own == 0:
            # With one tally, each of a run of equal digits would wait for the last.
            for k in range(0, len(batch) - _TALLIES + 1, _TALLIES):
                for tally in range(_TALLIES):
                    tallies[tally, digits[k + tally]] += 1
            for k in range(len(batch) & -_TALLIES, len(batch)):
                tallies[0, digits[k]] += 1
    lw.barrier()
    for first in range(0, 256, _GANG):
        counts[line, strip, first + own] = sum(tallies[tally, first + own] for tally in range(_TALLIES))


@kernel(checked=False)
def _move(
    coding: lw.Const[Coding],
    digit: int,
    length: int,
    counts: Elements,
    lines: Elements,
    places: Elements | None,
    to_keys: Elements | None,
    to_places: Elements | None,
) -> None:
    line, strip = unravel(lw.group_id(0), counts.shape[:2])
    keys, own, index = line_of(lines, line), lw.local_id(0), counts.dtype.type
    digits, following = lw.local_array(_BATCH, np.uint32), lw.local_array(256, counts.dtype)
    start = index(0)
    for first in range(0, 256, _GANG):
        total, before = index(0), index(0)
        for other in range(counts.shape[1]):
            before = total if other == strip else before
            total += counts[line, other, first + own]
        running = lw.sub_group.scan(total)
        following[first + own] = start + running - total + before
        start += lw.sub_group.broadcast(running, _GANG - 1)

    def send(first: int, k: int, count: int) -> None:
        """It loads all their places before it stores one, so that a run of equal digits waits less for memory."""
        taken = tuple(digits[k + j] for j in range(count))
        found = tuple(
            following[each] + sum(index(each == other) for other in taken[:j]) for j, each in enumerate(taken)
        )
        for source, each, place in zip(tuple(first + k + j for j in range(count)), taken, found, strict=True):
            following[each] = place + 1
            if to_keys is not None:
                line_of(to_keys, line)[place] = keys[source]
            if to_places is not None:
                line_of(to_places, line)[place] = source if places is None else line_of(places, line)[source]

    end = min((strip + 1) * length, len(keys))
    for first in range(strip * length, end, _BATCH):
        batch = keys[first : min(first + _BATCH, end)]
        _take_digits(digits, batch, coding, digit)
        if own == 0:
            for k in range(0, len(batch) & -_AT_ONCE, _AT_ONCE):
                send(first, k, _AT_ONCE)
            for k in range(len(batch) & -_AT_ONCE, len(batch)):
                send(first, k, 1)
