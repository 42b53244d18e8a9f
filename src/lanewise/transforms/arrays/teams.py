"""Chooses whether a *team* of lanes shares each item's long array operations, its size, and which loops it takes.

Both schedules are priced in vector instructions for 32 lanes, from the lengths of the launch at hand.
"""

import functools
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from lanewise.analysis.lengths import Lengths, flows
from lanewise.analysis.probes import probe
from lanewise.analysis.slopes import Slopes
from lanewise.analysis.speculation import Assumptions
from lanewise.ir import Block, Function, Op, Space, Value
from lanewise.ir.algebra import operands
from lanewise.ir.bounds import Bound
from lanewise.ir.operations import ACCESSES
from lanewise.language.arrays.primitives import COLUMNS
from lanewise.transforms.scalar.layout import is_large

from .rereads import find_rereads
from .scratch import private_bytes, sum_of_slots

_NARROWEST = 8
_PASSES_OF_A_LOOP = 8
_NEAR, _FAR = 4, 24
"""What an access costs, in contiguous ones, if the lanes are a few cells apart, and if they are anywhere."""
_NEAR_CELLS = 16
_MERGE, _MEETING = 4, 4
"""The first is for each halving of a fold."""
_LONE_STORE = 24
"""One lane makes it, between two meetings."""
_RAGGED = 2
"""Lanes whose loops differ in length wait for the longest."""
_SELDOM = 0.02
_LARGEST_ALONE = 1 << 16
"""Bytes of new arrays. With more for each item, a lane each would hold too many of them at once."""
_BAND = 4
_SHARE, _SMALL_SHARE = 16, 4
"""The elements that each lane of a large team should have, and if lanes would otherwise be idle."""
_PACKED_SHARE, _PLENTY = 8, 8
"""Among very many items, a team narrows until each lane has this many elements."""
_FEWEST_ACROSS, _MOST_ACROSS = 16, 32
_KNOWN = frozenset({"if", "loop", "each", "fold", "break_if", "load", "store", "clear", "atomic", "check", "print"})


@dataclass(frozen=True)
class Crew:
    """What a target offers to teams."""

    units: int = 1
    """How many runs of 32 lanes make progress at once."""
    most_lanes: int = COLUMNS
    group_lanes: int = 0
    """Small teams are packed into groups of this many lanes, if any."""
    least: int = 0
    """The price of a run of 32 lanes that does nothing but wait for its loads."""
    blocks: int = 1
    """How many sets of `most_lanes` one group may join, if the launch would leave them idle."""
    vector_bits: int = 0
    """Of a CPU's registers."""


@dataclass
class Team:
    lanes: int
    items: int
    """In one group."""
    axes: dict[Op, int] = field(default_factory=dict)
    """The loops that are spread, each along this axis of its shape."""
    is_across: bool = False
    """Neighbouring lanes belong to neighbouring items, since that is how the elements lie."""
    is_vector: bool = False
    """They are one gang of a CPU, where a mask is dear."""
    blocks: int = 1
    """The group's parts, each of which is nearest to its own part of every local array."""


def choose_team(function: Function, assumptions: Assumptions, crew: Crew, is_forced: bool) -> Team | None:
    ops = list(function.body.walk())
    if function.group_size or not all(op.is_pure or op.code in _KNOWN for op in ops):
        return None
    used = {arg for op in ops for values in (op.args, *(block.yields for block in op.blocks)) for arg in values}
    if any(op.code == "atomic" and op.result in used for op in ops):
        return None
    prices = _Prices(function, assumptions, find_rereads(function, assumptions) if crew.vector_bits else ())
    longest = max((prices.count(length) for op in ops if op.code in ("each", "fold") for length in op.shape), default=0)
    scratch = private_bytes(function)
    if longest < _NARROWEST and not is_forced and scratch <= _LARGEST_ALONE:
        return None
    width = min(max(1 << (math.ceil(longest) - 1).bit_length(), _NARROWEST), COLUMNS)
    items, axes = prices.items, dict[Op, int]()
    while crew.group_lanes and width > _NARROWEST and longest < _PACKED_SHARE * width and items >= _PLENTY * crew.units:
        width //= 2
    alone = max(prices.in_lanes(function.body, prices.of_items), crew.least) * math.ceil(items / COLUMNS / crew.units)
    together = max(prices.shared(function.body, width, axes, is_forced), crew.least)
    together *= max(items * (width / COLUMNS if crew.group_lanes else 1) / crew.units, 1)
    lies_across = prices.lies_across(axes) and not is_forced
    if lies_across and (across := _across(function, assumptions, crew, prices, longest)):
        return _grown(Team(COLUMNS, across, axes, is_across=True), crew, items, longest)
    # On a CPU, each team would read all the cache lines that one gang of those items reads.
    is_cheaper = axes and together < alone and not (lies_across and crew.most_lanes == COLUMNS)
    if not (is_forced or scratch > _LARGEST_ALONE or is_cheaper):
        return None
    if crew.vector_bits and all(op.code == "each" for op in axes):  # More than four registers of a value would spill.
        sizes = (inner.buffer.type.bits for op in axes for inner in op.walk() if inner.has(ACCESSES))
        return Team(min(width, 4 * crew.vector_bits // max(sizes, default=32)), 1, axes, is_vector=True)
    team = _grown(Team(width, 1, axes, is_vector=crew.vector_bits > 0), crew, items, longest)
    team.items = max(crew.group_lanes // team.lanes, 1) if team.lanes <= COLUMNS else 1
    return team


def _grown(team: Team, crew: Crew, items: int, longest: float) -> Team:
    """With as many lanes as have enough to do."""
    groups = math.ceil(items / team.items)
    while True:
        doubled = 2 * team.lanes * team.items
        has_room = groups * doubled <= crew.units * COLUMNS
        fits_a_block = doubled <= crew.most_lanes
        may_grow = has_room and doubled <= crew.most_lanes * crew.blocks or (fits_a_block and not team.is_across)
        if not may_grow or longest < 2 * team.lanes * (_SMALL_SHARE if has_room and fits_a_block else _SHARE):
            return team
        team.lanes, team.blocks = 2 * team.lanes, max(doubled // crew.most_lanes, 1)


def _across(function: Function, assumptions: Assumptions, crew: Crew, prices: "_Prices", longest: float) -> int:
    """The items of a group, where there are too few for a lane each to keep a GPU's memory busy; or 0."""
    size = assumptions.slot(function, function.ndim - 1)
    items = min(_MOST_ACROSS, crew.most_lanes // COLUMNS)
    if size is None or items < _NARROWEST or longest < 2 * COLUMNS or prices.items >= 2 * crew.units * COLUMNS:
        return 0
    lanes = min(crew.most_lanes * crew.blocks, _MOST_ACROSS * longest / _SHARE)
    while items > _FEWEST_ACROSS and 2 * math.ceil(prices.items / items) * lanes <= crew.units * COLUMNS:
        items //= 2
    return min(items, 1 << max(max(assumptions.values(size)) - 1, 1).bit_length())


def _lengths(op: Op) -> Sequence[Value]:
    """The shape of an array loop, or the end of a counted one."""
    if op.code != "loop":
        return op.shape if op.code in ("each", "fold") else ()
    tests = [operands(inner.args[0], "le") for inner in op.blocks[0].ops if inner.code == "break_if"]
    return [test[0] for test in tests[:1] if test and test[1] in op.blocks[0].params]


def _weight(op: Op, block: Block) -> float:
    return _SELDOM if not op.site.is_seldom and any(inner.site.is_seldom for inner in block.ops[-1:]) else 1


class _Prices:
    def __init__(self, function: Function, assumptions: Assumptions, copied: Collection[Op] = ()) -> None:
        """`copied` are the loads that an item on its own lane would make from a private copy."""
        self.function, self.assumptions, self.copied = function, assumptions, copied
        self.lengths = Lengths(function, self._about)
        self.flows = flows(function)
        self._counts: dict[Value, float] = {}
        ids = (op.result for op in function.body.walk() if op.code == "global_id" and op.axis == function.ndim - 1)
        self.of_items = Slopes(function, set(ids))

    @functools.cached_property
    def items(self) -> int:
        count = max(self.assumptions.values(is_large(self.function, self.assumptions, 0)))
        self._keep_near(is_large(self.function, self.assumptions, 0), min(count, 1 << 18))
        return count

    def _about(self, slots: Mapping[int, int]) -> float:
        total = sum_of_slots(self.function, self.assumptions, slots)
        if total is None:
            return math.inf
        self._keep_near(total, min(value := max(self.assumptions.values(total)), 1 << 18))
        return value

    def _keep_near(self, total: Bound, value: int) -> None:
        """A launch that is far from this one gets a choice of its own."""
        if value > _NARROWEST:
            self.assumptions.suppose(total - value // _BAND)
        if 0 < value < 1 << 18:
            self.assumptions.suppose(max(value, _NARROWEST) * _BAND - total)

    def count(self, length: Value) -> float:
        if length not in self._counts:
            most = self.lengths.most(length)
            most = self._probed(_PASSES_OF_A_LOOP if most == math.inf else most, length)
            self._counts[length] = self._share(most, length)
        return self._counts[length]

    def _probed(self, most: float, length: Value) -> float:
        """All that bounds some short windows is the array that they are cut from."""
        found = probe(self.assumptions, length) if most > _NARROWEST else None
        if found is None or (longest := int(found.values.max())) * _BAND > most:
            return most
        for slot in found.slots:
            self._about({slot: 1})
        return max(longest, 1)

    def _share(self, most: float, length: Value) -> float:
        """A slice whose bounds are read from an array is taken to be the item's share of its whole."""
        if most < self.items or (load := self._load_behind(length)) is None:
            return most
        parts: float = self.items
        if load.buffer.ndim == 1 and self.of_items[load.args[0]] == 1:  # The launch may take only some of the slices.
            parts = max(parts, self._about({load.buffer.slot + 1: 1}) - 1)
        return max(most / parts, min(_RAGGED * most / parts, _NARROWEST))

    def _load_behind(self, length: Value) -> Op | None:
        pending, seen = [length], {length}
        while pending:
            op = (value := pending.pop()).op
            if op is not None and op.code == "load" and op.buffer.space is Space.ARGUMENT:
                return op
            sources = op.args if op is not None and op.is_pure else self.flows.get(value, ())
            pending += (source for source in sources if source not in seen)
            seen.update(sources)
        return None

    def _passes(self, op: Op) -> float:
        if op.code != "loop":
            return math.prod(map(self.count, op.shape)) if op.code in ("each", "fold") else 1
        most = _PASSES_OF_A_LOOP if op.passes is None else max(self.assumptions.values(op.passes))
        return min(most, 1 << 20, *(self._share(most, length) for length in _lengths(op)))

    def in_lanes(self, block: Block, slopes: Slopes, of_passes: Slopes | None = None) -> float:
        """`of_passes` is for the `each` around the block. What an item loads in all of those alike, it keeps."""
        total = 0.0
        for op in block.ops:
            is_own_loop = op.code == "each" and slopes is self.of_items
            around = Slopes(self.function, set(op.blocks[0].params), op) if is_own_loop else of_passes
            is_ragged = any(slopes[length] is None for length in _lengths(op))
            inside = sum(self.in_lanes(inner, slopes, around) * _weight(op, inner) for inner in op.blocks)
            total += self._passes(op) * _RAGGED**is_ragged * inside
            is_own = op.has(ACCESSES) and op.buffer.space is Space.PRIVATE and slopes is self.of_items
            is_copied = op in self.copied and slopes is self.of_items
            if op.has(ACCESSES) and op.args:
                slope = slopes[op.args[0]]
                is_plain = slope in (0, op.buffer.cells) or (is_own and slope is not None) or is_copied
                is_kept = op.code == "load" and of_passes is not None and of_passes[op.args[0]] == 0
                total += 2 * (1 if is_plain else _NEAR if is_kept or 0 < abs(slope or 0) <= _NEAR_CELLS else _FAR)
            elif op.results and not op.blocks:
                total += op.cost * (2 if op.result.type.is_float or slopes[op.result] is None else 0.25)
        return total

    def shared(self, block: Block, width: int, axes: dict[Op, int], is_forced: bool) -> float:
        """Adds the loops that are cheaper spread to `axes`."""
        total = 0.0
        for op in block.ops:
            inside: dict[Op, int] = {}
            price = self._passes(op) * sum(self.shared(b, width, inside, is_forced) * _weight(op, b) for b in op.blocks)
            price += op.cost * (0.25 if op.is_pure and not op.result.type.is_float else 1) * (not op.blocks)
            price += _LONE_STORE * (op.code == "store")
            for axis in range(len(op.shape) if op.code in ("each", "fold") else 0):
                count, slopes = self.count(op.shape[axis]), Slopes(self.function, {op.blocks[0].params[axis]}, op)
                rounds = self._passes(op) / max(count, 1) * math.ceil(count / width)
                body = sum(self.in_lanes(inner, slopes) for inner in op.blocks) * (1 if width > _NEAR_CELLS else 0.5)
                spread = rounds * body + (_MERGE * width.bit_length() if op.code == "fold" else _MEETING)
                if (spread < price and count > _NARROWEST // 2) or (is_forced and op not in inside):
                    price, inside = spread, {op: axis}
            total += price
            axes |= inside
        return total

    def lies_across(self, axes: Mapping[Op, int]) -> bool:
        """Whether neighbouring items take neighbouring elements in all of these loops."""
        accesses = (op for loop in axes for op in loop.walk() if op.has(ACCESSES) and op.buffer.space is Space.ARGUMENT)
        slopes = {self.of_items[op.args[0]] if op.buffer.cells == 1 else None for op in accesses}
        return 1 in slopes and slopes <= {0, 1}
