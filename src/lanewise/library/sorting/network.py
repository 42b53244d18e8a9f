"""Sorts a line in one group's local memory, by a bitonic network.

The keys lie in rows as long as a sub-group, and end in order down each column in turn. So nearly all comparisons
are between two whole rows, and only the last few merges have any between lanes.
"""

import functools
from typing import NamedTuple

import numpy as np

from lanewise import language as lw
from lanewise.language.intrinsics import select
from lanewise.library.arguments import Element, Elements
from lanewise.library.kernels.values import get, line_of, local_arrays, places_below, put
from lanewise.runtime.device import Device
from lanewise.runtime.job import Job, Operand
from lanewise.runtime.kernel.definition import kernel
from lanewise.targets.cpu.isa import Isa

from .keys import Coding, Words, bits_of, descends, key_of, precedes, words_of

_FEWEST_LANES, _MOST_LANES = 4, 16
_FEWEST_LEVELS = 3
"""An item holds eight rows at once."""
_LONGEST = {"cpu": 2**15, "gpu": 2**13}
_MOST_TEAMS = 16
_LONGEST_FOR_AN_ITEM = 16

Table = tuple[Elements, ...]
"""An array for each word of an entry."""


class Network(NamedTuple):
    coding: Coding
    gives_places: bool
    has_places: bool
    """Whether an entry is a key and its place, which share a word if they fit. If not, it is the value itself."""
    padding: Words
    """The entry that comes after all others."""
    lanes: int
    most_levels: int
    """There are up to `2**most_levels` rows."""
    teams: int
    """Sub-groups, which share the rows."""


_one_network = functools.cache(Network)  # A launch knows a constant soonest if it is the very same object.


@functools.lru_cache
def plan_network(device: Device, isa: Isa | None, coding: Coding, gives_places: bool, length: int) -> Network | None:
    """None if such a line is too long."""
    has_places = gives_places or coding.kind in "cmM" or (coding.kind == "f" and not device.exact)
    padding = _padding(coding, has_places)
    entry_bytes = sum(word.itemsize for word in padding)
    # Eight rows are to take half the registers.
    lanes = _MOST_LANES if isa is None else isa.registers * isa.vector_bits // 8 // 16 // entry_bytes
    lanes = min(1 << max(lanes, _FEWEST_LANES).bit_length() - 1, _MOST_LANES)
    room = device.local_memory * 7 // 8 // entry_bytes
    most_levels, levels = (min(room, _LONGEST[device.kind]) // lanes).bit_length() - 1, _levels(length, lanes)
    if levels > most_levels:
        return None
    if device.kind == "cpu":
        return _one_network(coding, gives_places, has_places, padding, lanes, most_levels, 1)
    teams = min(1 << levels - _FEWEST_LEVELS, _MOST_TEAMS, device.max_group_size // lanes)
    return _one_network(coding, gives_places, has_places, padding, lanes, levels, teams)


def _padding(coding: Coding, has_places: bool) -> Words:
    if has_places:
        key = (~coding.word.type(0),) * (3 if coding.kind == "c" else 1)
        return (~np.uint64(0),) if len(key) == 1 and coding.word == np.uint32 else (*key, ~np.uint32(0))
    word = np.dtype(coding.kind.replace("b", "u") + str(coding.word.itemsize))
    return (word.type(np.inf if coding.kind == "f" else np.iinfo(word).max),)


def run_network(job: Job, network: Network, x: Operand, out: Operand) -> None:
    length, group = x.shape[-1], network.teams * network.lanes
    lines = x.size // length
    if length <= _LONGEST_FOR_AN_ITEM and x.ndim > 1 and network.coding.kind != "c":
        job.launch(_sort_short_lines, lines, network, out, x)
    else:
        levels = _levels(length, network.lanes)
        job.launch(_KERNELS[network.lanes], lines * group, network, levels, out, x, group_size=group)


def _levels(length: int, lanes: int) -> int:
    return max(((length - 1) // lanes).bit_length(), _FEWEST_LEVELS)


@kernel(checked=False)
def _sort_short_lines(network: lw.Const[Network], outs: Elements, lines: Elements) -> None:
    x, out = line_of(lines, lw.global_id(0)), line_of(outs, lw.global_id(0))
    for k in range(len(x)):
        key, rank = key_of(x[k], network.coding), np.int32(0)
        for j in range(len(x)):
            other = key_of(x[j], network.coding)
            rank += np.int32(other <= key if j < k else other < key)
        out[rank] = k if network.gives_places else x[k]


def _sort_lines(network: lw.Const[Network], given_levels: int, outs: Elements, lines: Elements) -> None:
    x, out = line_of(lines, lw.group_id(0)), line_of(outs, lw.group_id(0))
    levels, coding = min(max(given_levels, _FEWEST_LEVELS), network.most_levels), network.coding
    table = local_arrays(tuple(word.dtype for word in network.padding), (network.lanes << network.most_levels,))
    restores = coding.kind == "f" and not network.has_places

    def leave(place: int) -> None:
        out[place] = place if network.gives_places else x[place]

    def load(place: int, is_odd: bool) -> tuple[bool]:
        put(table, place, _entry(network, x[place], place))
        return (is_odd | (restores and (x[place] != x[place]) | (bits_of(x[place], coding) == coding.top)),)

    def unload(place: int) -> None:
        entry = get(table, (place & (1 << levels) - 1) * network.lanes + (place >> levels))
        if network.has_places:
            origin = np.uint32(entry[len(entry) - 1])
            out[place] = origin if network.gives_places else x[origin]
        else:
            out[place] = x.dtype.type(entry[0])

    if not lw.group.any(descends(x[: 2 * _MOST_LANES + 1], coding)) and not lw.group.any(descends(x, coding)):
        places_below(len(x), leave)
        return
    (is_odd,) = places_below(len(x), load, False)
    places_below((network.lanes << levels) - len(x), lambda k: put(table, len(x) + k, network.padding))
    lw.barrier()
    _sort_table(network, table, levels, (len(x) - 1) // network.lanes + 1)
    places_below(len(x), unload)
    if restores and lw.group.any(is_odd):
        lw.barrier()
        if lw.local_id(0) == 0:
            _restore_zeros_and_nans(x, out, coding)


_KERNELS = {lanes: kernel(_sort_lines, sub_group_size=lanes, checked=False) for lanes in (4, 8, 16)}


def _entry(network: Network, value: Element, place: int) -> Words:
    if not network.has_places:
        return (network.padding[0] if value != value else network.padding[0].dtype.type(value),)
    words = words_of(value, network.coding)
    return (*words, np.uint32(place)) if len(network.padding) > 1 else (np.uint64(words[0]) << 32 | np.uint64(place),)


def _restore_zeros_and_nans(x: Elements, out: Elements, coding: Coding) -> None:
    """They are equal without having the same bits, and the network is not stable."""
    zero, nan = 0, 0
    for value in x:
        key = key_of(value, coding)
        zero, nan = zero + int(key < coding.top), nan + int(key <= coding.top + coding.infinity)
    for value in x:
        key = key_of(value, coding)
        if key == coding.top:
            out[zero] = value
            zero += 1
        elif key > coding.top + coding.infinity:
            out[nan] = value
            nan += 1


def _sort_table(network: Network, table: Table, levels: int, used: int) -> None:
    """Merge k joins sorted runs into ones of `2**k`. It compares each entry with its mirror image, and then halves."""
    lane = lw.sub_group.lane()
    for turn in range(_turns(network, used, 0)):
        places = tuple((_task(network, turn) * 8 + k) * network.lanes + lane for k in range(8))
        rows = _compared(_compared(_compared(tuple(get(table, place) for place in places), 1), 3), 1)
        _put_rows(table, places, _compared(_compared(_compared(rows, 7), 2), 1))
    for merge in range(4, levels + network.lanes.bit_length()):
        lw.barrier()
        if merge > levels:
            _compare_lanes(network, table, levels, merge - levels)
        else:
            _compare_rows(network, table, used, merge - 3, 3, True)
        for left in range(levels if merge > levels else merge - 3, 0, -3):
            lw.barrier()
            _compare_rows(network, table, 1 << levels if merge > levels else used, max(left - 3, 0), left, False)
    lw.barrier()


def _turns(network: Network, used: int, shift: int) -> int:
    """Rows past those that are used hold padding, which stays there until lanes are compared."""
    tasks = ((used - 1 >> shift + 3) + 1) << shift
    return (tasks - 1) // network.teams + 1


def _task(network: Network, turn: int) -> int:
    return turn if network.teams == 1 else turn * network.teams + lw.sub_group.id()


def _compare_rows(network: Network, table: Table, used: int, shift: int, steps: int, mirrors: bool) -> None:
    """Up to three steps, of which the last compares rows that are `2**shift` apart."""
    lane, below = lw.sub_group.lane(), (1 << shift) - 1
    for turn in range(_turns(network, used, shift)):
        task = _task(network, turn)
        low = (task & ~below) << 3 | task & below
        firsts = (low * network.lanes + lane, (low ^ below if mirrors else low) * network.lanes + lane)
        places = tuple(firsts[k // 4] + k * (network.lanes << shift) for k in range(8))
        rows = tuple(get(table, place) for place in places)
        if mirrors:
            rows = _compared(rows, 7)
        elif steps > 2:
            rows = _compared(rows, 4)
        if steps > 1:
            rows = _compared(rows, 2)
        _put_rows(table, places, _compared(rows, 1))


def _compare_lanes(network: Network, table: Table, levels: int, steps: int) -> None:
    lane = lw.sub_group.lane()
    for count in (1, 2, 3, 4)[: network.lanes.bit_length() - 1]:
        if steps == count:
            for turn in range((1 << levels - 1) // network.teams):
                row = _task(network, turn)
                places = (row * network.lanes + lane, ((1 << levels) - 1 - row) * network.lanes + lane)
                upper, lower = get(table, places[0]), lw.sub_group.shuffle_xor(get(table, places[1]), 2**count - 1)
                small, large = _in_order(upper, lower)
                is_high = lane & 2 ** (count - 1) != 0
                upper = select(is_high, large, small)
                lower = lw.sub_group.shuffle_xor(select(is_high, small, large), 2**count - 1)
                for bit in (4, 2, 1)[4 - count :]:
                    upper, lower = _compared_across(upper, bit), _compared_across(lower, bit)
                _put_rows(table, places, (upper, lower))


def _compared_across(row: Words, bit: int) -> Words:
    small, large = _in_order(row, lw.sub_group.shuffle_xor(row, bit))
    entry: Words = select(lw.sub_group.lane() & bit != 0, large, small)
    return entry


def _compared(rows: tuple[Words, ...], bits: int) -> tuple[Words, ...]:
    """Puts each row in order with the one whose number differs in `bits`."""
    return tuple(_in_order(rows[min(k, k ^ bits)], rows[max(k, k ^ bits)])[int(k > k ^ bits)] for k in range(8))


def _in_order(a: Words, b: Words) -> tuple[Words, Words]:
    if len(a) == 1:
        return (min(a[0], b[0]),), (max(a[0], b[0]),)
    pair: tuple[Words, Words] = select(precedes(b, a), (b, a), (a, b))
    return pair


def _put_rows(table: Table, places: tuple[int, ...], rows: tuple[Words, ...]) -> None:
    for place, row in zip(places, rows, strict=True):
        put(table, place, row)
