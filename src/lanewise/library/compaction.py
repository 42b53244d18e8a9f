"""`lw.flatnonzero`: a sub-group votes on each row of its share, and after the host has added up, stores the places."""

from typing import Any

import numpy as np

from lanewise import language as lw
from lanewise.ir.forms import Leaf
from lanewise.language.tracking import followed
from lanewise.runtime.job import begin, check_has_values
from lanewise.runtime.kernel.definition import kernel

from .arguments import Elements, check_has_numbers
from .lines import flattened

_LANES = 32
_SEGMENT = _LANES * _LANES
_GROUPS = {"cpu": _LANES, "gpu": 4 * _LANES}
_SHARES_OF_A_UNIT = {"cpu": 8, "gpu": 32}
_INDEX = np.dtype(np.int64)


@followed
def flatnonzero(x: object) -> Any:
    """The `int64` places, in C order, of the elements of `x` that are not zero. It waits, to learn their number."""
    job, (source,) = begin(None, ("x",), (x,))
    check_has_numbers(source.dtype)
    check_has_values(source)
    if not source.size:
        return job.new_output((0,), _INDEX, x, x)
    group, most = _GROUPS[job.device.kind], _SHARES_OF_A_UNIT[job.device.kind] * job.device.compute_units
    segments = -(-source.size // _SEGMENT)
    length = -(-segments // most)
    size = lw.round_up(-(-segments // length) * _LANES, group)
    votes = job.empty((size * length,), np.dtype(np.uint32))
    (cells,), (counts,) = job.cells((Leaf(_INDEX, (most + 1,)),))
    job.launch(_vote, size, length, flattened(job, source), votes, cells, group_size=group)
    job.finish()
    counts[0] = 0
    starts = np.add.accumulate(counts[: size // _LANES + 1], out=counts[: size // _LANES + 1])
    places = job.new_output((int(starts[-1]),), _INDEX, x, x)
    job.launch(_store_places, size, length, votes, cells, places, group_size=group)
    job.finish()
    return places


def _share() -> int:
    return lw.group_id(0) * (lw.group_size(0) // _LANES) + (lw.sub_group.id() if lw.group_size(0) > _LANES else 0)


@kernel(sub_group_size=_LANES, checked=False)
def _vote(length: int, x: Elements, votes: Elements, counts: Elements) -> None:
    """A share has `length` segments. Each lane keeps the vote on one row of each."""
    lane, count = lw.sub_group.lane(), 0
    for segment in range(_share() * length, (_share() + 1) * length):
        first = segment * _SEGMENT
        own = _vote_on(x, first, True) if first + _SEGMENT <= len(x) else _vote_on(x, first, False)
        votes[segment * _LANES + lane] = own
        count += int(own.bit_count())
    count = lw.sub_group.reduce(count)
    if lane == 0:
        counts[_share() + 1] = count


def _vote_on(x: Elements, first: int, is_whole: bool) -> np.uint32:
    lane, own, rows = lw.sub_group.lane(), np.uint32(0), _LANES if is_whole else 1
    for top in range(0, _LANES, rows):
        places = tuple(first + (top + row) * _LANES + lane for row in range(rows))
        for row, is_set in enumerate(tuple((is_whole or place < len(x)) and bool(x[place]) for place in places)):
            vote = lw.sub_group.ballot(is_set)
            own = vote if lane == top + row else own
    return own


@kernel(sub_group_size=_LANES, checked=False)
def _store_places(length: int, votes: Elements, starts: Elements, places: Elements) -> None:
    lane, start = lw.sub_group.lane(), starts[_share()]
    bit = np.uint32(1) << np.uint32(lane)
    for segment in range(_share() * length, (_share() + 1) * length):
        own = votes[segment * _LANES + lane]
        if lw.sub_group.any(own != 0):
            for row in range(_LANES):
                vote = lw.sub_group.broadcast(own, row)
                if vote & bit:
                    places[start + (vote & bit - 1).bit_count()] = segment * _SEGMENT + row * _LANES + lane
                start += vote.bit_count()
