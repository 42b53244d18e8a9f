"""`lw.flatnonzero`: a sub-group votes on each row of its segment, and after a scan it stores the places."""

from typing import Any

import numpy as np

from lanewise import language as lw
from lanewise.language.tracking import followed
from lanewise.runtime.job import begin, check_has_values
from lanewise.runtime.kernel.definition import kernel
from lanewise.runtime.memory.view import element_type

from .arguments import Elements
from .lines import flattened
from .scanning import add_up

_LANES = 32
_SEGMENT = _LANES * _LANES
_GROUPS = {"cpu": _LANES, "gpu": 4 * _LANES}
_INDEX = np.dtype(np.int64)


@followed
def flatnonzero(x: object) -> Any:
    """The `int64` places, in C order, of the elements of `x` that are not zero. It waits, to learn their number."""
    job, (source,) = begin(None, ("x",), (x,))
    element_type(source.dtype, "The dtype of `x`")
    check_has_values(source)
    if not source.size:
        return job.new_output((0,), _INDEX, x, x)
    segments, group = -(-source.size // _SEGMENT), _GROUPS[job.device.kind]
    size = lw.round_up(segments * _LANES, group)
    votes = job.empty((size,), np.dtype(np.uint32))
    counts, ends = (job.small_scratch(role, size // _LANES, _INDEX) for role in ("counts", "ends"))
    job.launch(_vote, size, flattened(job, source), votes, counts, group_size=group)
    add_up(job, counts, ends)
    places = job.new_output((int(job.read(ends[-1:])[0]),), _INDEX, x, x)
    job.launch(_store_places, size, votes, ends, places, group_size=group)
    job.finish()
    return places


def _segment() -> int:
    return lw.group_id(0) * (lw.group_size(0) // _LANES) + (lw.sub_group.id() if lw.group_size(0) > _LANES else 0)


@kernel(sub_group_size=_LANES, checked=False)
def _vote(x: Elements, votes: Elements, counts: Elements) -> None:
    """Each lane keeps the vote on one row."""
    lane, first, own = lw.sub_group.lane(), _segment() * _SEGMENT, np.uint32(0)
    for top in range(0, _LANES, 16):
        places = tuple(first + (top + row) * _LANES + lane for row in range(16))
        for row, is_set in enumerate(tuple(place < len(x) and bool(x[place]) for place in places)):
            vote = lw.sub_group.ballot(is_set)
            own = vote if lane == top + row else own
    votes[lw.global_id(0)] = own
    count = lw.sub_group.reduce(np.int32(own.bit_count()))
    if lane == 0:
        counts[_segment()] = count


@kernel(sub_group_size=_LANES, checked=False)
def _store_places(votes: Elements, ends: Elements, places: Elements) -> None:
    segment, lane = _segment(), lw.sub_group.lane()
    own, bit = votes[lw.global_id(0)], np.uint32(1) << np.uint32(lane)
    start = ends[segment - 1] if segment else np.int64(0)
    for row in range(_LANES):
        vote = lw.sub_group.broadcast(own, row)
        if vote & bit:
            places[start + (vote & bit - 1).bit_count()] = segment * _SEGMENT + row * _LANES + lane
        start += vote.bit_count()
