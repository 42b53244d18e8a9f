"""Walks the IR for one gang. Uniform branches and loops stay as they are, and divergent ones become masks."""

import copy
import dataclasses
import functools
from collections.abc import Container
from dataclasses import dataclass, field

from lanewise.analysis.access import used_values
from lanewise.analysis.shapes import OneLane, along_axis
from lanewise.ir import BOOL, I64, Block, Const, Function, Op, Space, Undefined, Value
from lanewise.ir.bounds import most
from lanewise.targets.cpu.memory import accesses, private, tallies
from lanewise.targets.cpu.memory.neighbours import neighbouring_loads, neighbouring_stores, neighbouring_tallies
from lanewise.targets.cpu.planning.pricing import joints
from lanewise.targets.cpu.writing import reports
from lanewise.targets.cpu.writing.arithmetic import compute
from lanewise.targets.cpu.writing.assembler import scalar_type
from lanewise.targets.cpu.writing.gang import Gang
from lanewise.targets.cpu.writing.outlining import call_outlined, stretches

from . import sub_groups

_CHEAPER_THAN_ASKING = 5
"""A side of a branch that costs no more than this runs even if no lane takes it."""
_LARGEST_WRITTEN_TWICE = 80
_LONGEST_WITHOUT_POLLING = 1 << 20


@dataclass
class _Loop:
    op: Op
    after: str
    results: list[str] | None
    """In a divergent loop, the vectors in which lanes leave their results."""
    exits: list[tuple[list[str], str]] = field(default_factory=list)


class Walker:
    def __init__(self, gang: Gang, function: Function, unmasked: Container[Op] = ()) -> None:
        self.gang, self.asm, self.unmasked = gang, gang.asm, unmasked
        self.used = used_values(function)
        self.patterns = sub_groups.Patterns(function.group_size or (), gang.width)
        self.loops: list[_Loop] = []
        self.cycles = 0
        """An upper bound on the time of what has been written since it was reset, loops that poll left out."""

    def block(self, block: Block) -> None:
        if not self.gang.frame.stretch:
            return self._operations(block.ops)
        parts = list(stretches(block.ops, lambda op: joints(op, self.gang.shapes), self.gang.frame.stretch))
        needed, outputs = set(block.yields), []
        for ops, _ in reversed(parts):
            outputs.append([result for op in ops for result in op.results if result in needed])
            needed.update(_inputs(ops))
        for ops, is_function in parts:
            results = outputs.pop()
            self._stretch(ops, results) if is_function else self._operations(ops)

    def _stretch(self, ops: list[Op], results: list[Value]) -> None:
        gang, inputs = self.gang, _inputs(ops)

        def write(inner: Gang, *args: str) -> list[str]:
            walker = copy.copy(self)
            walker.gang, walker.asm, inner.ids = inner, inner.asm, dict(zip(gang.ids, args, strict=False))
            walker._receive(inputs, list(args[len(gang.ids) :]))
            walker._operations(ops)
            self.cycles = walker.cycles
            return [inner.to_phi(result, result) for result in results]

        args = [*(("i64", id) for id in gang.ids.values()), *((gang.phi_type(v), gang.to_phi(v, v)) for v in inputs)]
        self._receive(
            results, call_outlined(gang, object(), args, [*map(gang.phi_type, results)], write, may_stop=True)
        )

    def _operations(self, ops: list[Op]) -> None:
        gang = self.gang
        store_sets, load_sets = neighbouring_stores(gang.shapes, ops), neighbouring_loads(gang.shapes, ops)
        tally_sets = neighbouring_tallies(gang.shapes, ops, gang.frame.copies)
        for op in ops:
            self.cycles += int(op.cost)
            if op.is_pure:
                gang.texts[op.result] = self._pure(op)
            elif op.code == "store" and op.buffer.space is not Space.PRIVATE:
                if stores := store_sets.get(op, [op]):
                    accesses.store(gang, stores)
            elif op.code == "load" and op.buffer.space is not Space.PRIVATE:
                if loads := load_sets.get(op, [op]):
                    self._load(op, loads)
            elif op in tally_sets:
                if tally_sets[op]:
                    gang.frame.copies[op.buffer](gang, tally_sets[op])
            elif text := self._effect(op):
                gang.texts[op.result] = text

    def _load(self, op: Op, loads: list[Op]) -> None:
        gang, mask = self.gang, self.gang.mask
        gang.mask = None if all(load in self.unmasked for load in loads) else mask
        gang.texts.update(zip((load.result for load in loads), accesses.load(gang, op, loads), strict=True))
        gang.mask = mask

    def _pure(self, op: Op) -> str:
        gang = self.gang
        if self.patterns.extents:
            self.patterns.learn(op)
            if gang.varies(op.result) and (lanes := self.patterns.lanes(op.result)):
                return gang.constants(op.result.type, lanes[: gang.width])
        match op.code:
            case "slot":
                return gang.frame.slot(op.slot, op.result.type)
            case "global_id" if gang.varies(op.result):
                type, first = op.result.type, gang.ids[op.code, op.axis]
                first = first if type is I64 else self.asm.let(f"trunc i64 {first} to i32")
                offsets = gang.constants(type, gang.offsets[op.axis])
                return self.asm.let(f"add {gang.vector_of(type)} {gang.ramp(type, first)}, {offsets}")
            case "global_id" | "group_id":
                return gang.ids[op.code, op.axis]
            case "call":
                return self._call(op)
            case "local_id" | "local_index":
                return sub_groups.local_id(gang, op)
        return compute(gang, op)

    def _call(self, op: Op) -> str:
        gang, (routine, index), varies = self.gang, op.callee, self.gang.varies(op.result)

        def type_of(value: Value) -> str:
            return gang.vector_of(value.type) if varies else scalar_type(value.type)

        def write(inner: Gang, *args: str) -> list[str]:
            function = dataclasses.replace(gang.frame.function, body=routine.body, group_size=None, tile=())
            inner.shapes = along_axis(function, 0) if varies else OneLane(function)
            inner.width, inner.mask = (inner.width, inner.mask) if varies else (1, None)
            inner.texts = dict(zip(routine.body.params, args, strict=True))
            inner.frame.shares_gathers = False
            Walker(inner, function).block(routine.body)
            return [inner.vector(value) if varies else inner.scalar(value) for value in routine.body.yields]

        if (op.callee, *op.args) not in gang.cache:
            args, types = [(type_of(a), gang.like(a, op.result)) for a in op.args], [*map(type_of, routine.body.yields)]
            results = call_outlined(gang, routine, args, types, write)
            gang.cache.update({((routine, place), *op.args): result for place, result in enumerate(results)})
        return gang.cache[(routine, index), *op.args]

    def _effect(self, op: Op) -> str | None:
        gang = self.gang
        match op.code:
            case "load":
                return private.load(gang, op)
            case "atomic":
                olds = tallies.atomic(gang, op, op.result in self.used)
                return (
                    olds
                    if gang.varies(op.result)
                    else self.asm.let(f"extractelement {gang.vector_of(op.result.type)} {olds}, i32 0")
                )
            case "any" | "ballot":
                return sub_groups.vote(gang, op)
            case "leader":
                return gang.lane(op.args[0], gang.first_lane(gang.mask))
            case "lanes_with":
                return self.asm.intrinsic("ctpop", "i64", gang.bits(gang.among_on(gang.vector(op.args[0]))))
            case "least":
                return sub_groups.least(gang, op.args[0])
            case "few_runs":
                return sub_groups.has_few_runs(gang, op)
            case "shuffle":
                return sub_groups.shuffle(gang, op, self.patterns.lanes(op.args[1]))
            case "store":
                private.store(gang, op)
            case "clear":
                private.clear(gang, op, in_loop=bool(self.loops))
            case "fence":
                self.asm.do("fence seq_cst")
            case "check":
                reports.check(gang, op)
            case "print":
                reports.print_(gang, op)
            case "if":
                (self._divergent_branch if gang.varies(op.args[0]) else self._uniform_branch)(op)
            case "loop":
                self._loop(op)
            case "break_if":
                self._exit(op)
            case "items":
                self._items(op)
        return None

    # Branches.

    def _side(self, op: Op, block: Block, mask: str | None) -> list[str]:
        with self.gang.scope(mask):
            self.block(block)
            return list(map(self.gang.to_phi, block.yields, op.results))

    def _receive(self, variables: list[Value], texts: list[str]) -> None:
        for variable, text in zip(variables, texts, strict=True):
            self.gang.from_phi(variable, text)

    def _merge(self, mask: str, variable: Value, chosen: str, other: str) -> str:
        """Of two vectors in the form of a phi."""
        gang, type = self.gang, self.gang.phi_type(variable)
        return self.asm.let(f"select {gang.vector_of(BOOL)} {mask}, {type} {chosen}, {type} {other}")

    def _uniform_branch(self, op: Op) -> None:
        gang, (then, otherwise) = self.gang, op.blocks
        sides = (lambda: self._side(op, then, gang.mask), lambda: self._side(op, otherwise, gang.mask))
        self._receive(op.results, self.asm.either(gang.scalar(op.args[0]), [*map(gang.phi_type, op.results)], *sides))

    def _divergent_branch(self, op: Op) -> None:
        """One side runs first, and the other blends its results over the first's only if some lane takes it."""
        gang, condition = self.gang, self.gang.vector(op.args[0])
        masks = [gang.among_on(condition, truth) for truth in (True, False)]
        first = _first_side(op)

        def masked() -> list[str]:
            results = ["zeroinitializer"] * len(op.results)
            for side in (first, 1 - first):
                results = self._masked_side(op, side, masks[side], results, is_first=side == first)
            return results

        if not self._is_mostly_whole(op):
            return self._receive(op.results, masked())
        whole = functools.partial(self._side, op, op.blocks[1 - first], None)
        types = [*map(gang.phi_type, op.results)]
        self._receive(op.results, self.asm.either(gang.all(masks[1 - first]), types, whole, masked))

    def _is_mostly_whole(self, op: Op) -> bool:
        """Whether a short branch tests the items' places, as `i != j` does, so that most gangs need no mask in it."""
        gang, sizes = self.gang, sorted(sum(1 for _ in block.walk()) for block in op.blocks)
        if gang.mask is not None or gang.frame.stretch or gang.frame.function.group_size or op.site.routine:
            return False
        return sizes[0] == 0 and sizes[1] <= _LARGEST_WRITTEN_TWICE and gang.shapes.likely[op.args[0]] == 0

    def _masked_side(self, op: Op, side: int, mask: str, earlier: list[str], is_first: bool) -> list[str]:
        gang, block = self.gang, op.blocks[side]

        def write() -> list[str]:
            results = []
            parts = zip(self._side(op, block, mask), earlier, op.results, block.yields, op.blocks[1 - side].yields)  # noqa: B905
            for new, old, result, own, other in parts:
                is_alone = is_first or isinstance(other, Undefined) or self._keeps(own, other, block)
                results.append(
                    old if isinstance(own, Undefined) else new if is_alone else self._merge(mask, result, new, old)
                )
            return results

        if all(map(self._needs_no_lane, block.ops)) and _cost(block) <= _CHEAPER_THAN_ASKING:
            return write()
        is_rare = (bool(op.site.routine) and not op.blocks[1 - side].ops) or all(o.site.is_seldom for o in block.ops)
        return self.asm.either(gang.any(mask), [*map(gang.phi_type, op.results)], write, lambda: earlier, is_rare)

    def _keeps(self, value: Value, old: Value, block: Block) -> bool:
        """Whether a branch in the block has already left `old` in the lanes that are off."""
        op = value.op
        if op is None or op.code != "if" or op not in block.ops or not self.gang.varies(op.args[0]):
            return False
        first = op.blocks[_first_side(op)]
        return not first.ops and first.yields[op.results.index(value)] is old

    def _needs_no_lane(self, op: Op) -> bool:
        """Whether it is harmless under a mask that is all off."""
        if op.code not in ("load", "store"):
            return op.is_pure
        if op.buffer.space is Space.PRIVATE:
            return isinstance(op.args[0], Const)
        return self.gang.isa.has("avx512bw") and self.gang.shapes[op.args[0]] == 1 and op.args[0].type is I64

    # Loops.

    def _loop(self, op: Op) -> None:
        gang, asm, body = self.gang, self.asm, op.blocks[0]
        diverges = op in gang.shapes.divergent_loops
        types = [*map(gang.phi_type, body.params)]
        initial = [*map(gang.to_phi, op.args, body.params)]
        if diverges:
            # A lane's own results are written when it leaves, so the loop need not keep its variables after that.
            types += [*map(gang.phi_type, op.results), gang.held_type]
            initial += [*("zeroinitializer" for _ in op.results), gang.hold(gang.on)]
        head, before = asm.fresh("loop"), asm.block
        asm.jump(head)
        asm.start(head)
        phis = [asm.phi(type, (value, before)) for type, value in zip(types, initial, strict=True)]
        loop = _Loop(op, asm.fresh("after"), [phi.name for phi in phis[len(body.params) : -1]] if diverges else None)
        self.loops.append(loop)
        outer_cycles, self.cycles = self.cycles, 1
        with gang.scope(gang.mask):
            self._receive(body.params, [phi.name for phi in phis[: len(body.params)]])
            if diverges:
                gang.mask = gang.flags(phis[-1].name)
            self.block(body)
            following = [*map(gang.to_phi, body.yields, body.params)]
            if loop.results is not None:
                following += [*loop.results, gang.hold(gang.on)]
        self.cycles = outer_cycles + self._poll_if_long(op, self.cycles)
        for phi, value in zip(phis, following, strict=True):
            phi.sources.append((value, asm.block))
        asm.jump(head)
        asm.start(self.loops.pop().after)
        results = []
        for index, result in enumerate(op.results):
            sources = [(values[index], block) for values, block in loop.exits]
            results.append(asm.phi(gang.phi_type(result), *sources).name if sources else "zeroinitializer")
        self._receive(op.results, results)

    def _poll_if_long(self, loop: Op, cycles: int) -> int:
        """Gives the most cycles that the loop takes without polling."""
        if self.gang.shapes.function.body.params:  # A routine soon ends.
            return cycles
        longest = _LONGEST_WITHOUT_POLLING // cycles
        if loop.passes is not None and self.gang.frame.assumptions.suppose(longest - loop.passes):
            return cycles * min(longest, max(most(loop.passes), 1))
        reports.poll(self.gang, cycles)
        return 1

    def _exit(self, op: Op) -> None:
        gang, loop = self.gang, self.loops[-1]
        if loop.results is not None and not gang.varies(op.args[0]):
            return self._exit_together(op)
        results = self._leaving(op)
        reasons = _reasons(op.args[0], True)
        for condition, truth in sorted(reasons, key=lambda reason: gang.varies(reason[0])):
            if gang.varies(condition):
                gang.mask = gang.among_on(gang.vector(condition), not truth)
            else:
                self._leave_if(gang.scalar(condition), truth, results)
        if any(gang.varies(condition) for condition, _ in reasons):
            self._leave_if(gang.any(gang.on), False, results)
            loop.results = results

    def _leaving(self, op: Op) -> list[str]:
        """The loop's results. Lanes that stay are written too: they are written again when they do leave."""
        gang, loop = self.gang, self.loops[-1]
        results = [*map(gang.to_phi, op.args[1:], loop.op.results)]
        if loop.results is None:
            return results
        parts = zip(op.args[1:], loop.op.results, results, loop.results, strict=True)
        return [
            old if isinstance(value, Undefined) else self._merge(gang.on, result, new, old)
            for value, result, new, old in parts
        ]

    def _exit_together(self, op: Op) -> None:
        """Each way takes the mask's flags anew. LLVM would carry those of the loop's head round as packed bits."""
        gang, asm, loop = self.gang, self.asm, self.loops[-1]
        held, leave, stay = gang.hold(gang.on), asm.fresh("leave"), asm.fresh("stay")
        asm.branch(gang.scalar(op.args[0]), leave, stay)
        asm.start(leave)
        with gang.scope(gang.flags(held)):
            loop.exits.append((self._leaving(op), asm.block))
        asm.jump(loop.after)
        asm.start(stay)
        gang.mask = gang.flags(held)

    def _leave_if(self, condition: str, truth: bool, results: list[str]) -> None:
        loop, stay = self.loops[-1], self.asm.fresh("stay")
        loop.exits.append((results, self.asm.block))
        self.asm.branch(condition, *((loop.after, stay) if truth else (stay, loop.after)))
        self.asm.start(stay)

    # Regions of a group.

    def _items(self, op: Op) -> None:
        gang, asm, full_width = self.gang, self.asm, self.gang.width
        count = op.args[0] if op.args else None
        known = gang.frame.items if count is None else count.value if isinstance(count, Const) else None
        end = str(known) if count is None else gang.scalar(count)
        if known is not None and known < full_width and count is not None:
            # A narrower gang needs no mask, and its stores reach the next region's loads sooner.
            gang.width = 1 << max(known - 1, 0).bit_length()
        outer_cycles, outer_cache, outer_ids = self.cycles, gang.cache, dict(gang.ids)
        self.cycles, gang.cache = 0, {}
        with asm.when(asm.i64("icmp sgt", end, 0)), asm.count(0, end, full_width) as first:
            gang.ids["local_index", None], gang.ids["gang", None] = first, asm.i64("udiv", first, full_width)
            is_whole = known is not None and known % gang.width == 0
            with gang.scope(None if is_whole else gang.first_lanes(asm.i64("sub", end, first))):
                self.block(op.blocks[0])
        gang.width, gang.cache, gang.ids = full_width, outer_cache, outer_ids
        self.cycles = outer_cycles + self.cycles * gang.frame.gangs


def _first_side(branch: Op) -> int:
    return 0 if branch.blocks[1].ops and not branch.blocks[0].ops else 1


def _inputs(ops: list[Op]) -> list[Value]:
    """The values from elsewhere that writing these operations takes."""
    inside = [inner for op in ops for inner in op.walk()]
    blocks = [block for op in inside for block in op.blocks]
    defined = {*(value for op in inside for value in op.results), *(param for b in blocks for param in b.params)}
    used = [*(arg for op in inside for arg in op.args), *(value for block in blocks for value in block.yields)]
    used += [reason for op in inside if op.code == "break_if" for reason, _ in _reasons(op.args[0], True)]
    return [value for value in dict.fromkeys(used) if type(value) is Value and value not in defined]


def _cost(block: Block) -> float:
    return sum(op.cost for op in block.ops)


def _reasons(condition: Value, truth: bool, depth: int = 3) -> list[tuple[Value, bool]]:
    """`condition == truth` as alternatives, so that those which are uniform can be plain branches."""
    op = condition.op
    if op is not None and op.code == "not":
        return _reasons(op.args[0], not truth, depth)
    if op is not None and depth and op.code == ("or" if truth else "and"):
        return [reason for arg in op.args for reason in _reasons(arg, truth, depth - 1)]
    return [(condition, truth)]
