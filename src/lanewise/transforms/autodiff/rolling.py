"""Makes a backward pass's long loops operations on whole arrays again, so that a team of lanes can share them.

A loop whose passes touch different cells becomes an `each`, after a `fold` for the cotangents that it adds up.
"""

import functools
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from lanewise.analysis.access import defined_in, used_values
from lanewise.analysis.lengths import Lengths
from lanewise.analysis.speculation import Assumptions
from lanewise.ir import I64, Block, Buffer, Function, Op, Value, const, undefined
from lanewise.ir.algebra import number, operands, split_constant
from lanewise.language.arrays.primitives import COLUMNS
from lanewise.transforms.arrays.scratch import sampled_lengths
from lanewise.transforms.scalar.dead_code import remove_dead_code
from lanewise.transforms.scalar.folding import FoldingRewriter

from .levels import ELEMENT, is_access, is_write


class _Counted(NamedTuple):
    counter: Value
    first: Value
    """The counter's least value."""
    length: Value
    sums: list[Value]


def roll_loops(function: Function, assumptions: Assumptions) -> Function:
    """Its updates must have been settled."""
    return remove_dead_code(_Roller(function, sampled_lengths(function, assumptions)).run())


class _Roller(FoldingRewriter):
    def __init__(self, function: Function, lengths: Lengths) -> None:
        super().__init__(function)
        self.lengths, self.used, self.writes = lengths, used_values(function), True

    def rewrite(self, op: Op) -> Sequence[Value]:
        if not self.writes and is_write(op):
            return [undefined(result.type) for result in op.results]
        counted = _counted(op) if op.code == "loop" else None
        if counted is None or self.lengths.most(counted.length) < COLUMNS or not self._are_apart(op, counted.counter):
            return self.copy(op)
        b, body, types = self.builder, op.blocks[0], [value.type for value in counted.sums]
        count, zeros = self.new(counted.length), [const(type, 0) for type in types]
        totals = dict(zip(body.params, self.news(op.args), strict=True))
        if types:
            with b.inside(Block([Value(type) for type in types * 2])) as pair:
                pair.yields = list(map(functools.partial(b.pure, "add"), pair.params, pair.params[len(types) :]))
            element = self._pass(op, counted, writes=False)
            sums = zip(
                counted.sums, b.emit("fold", [count, *zeros], types, blocks=[element, pair]).results, strict=True
            )
            totals |= {param: b.pure("add", totals[param], total) for param, total in sums}
        each = self._pass(op, counted, writes=True)
        b.emit("each", [count], blocks=[Block(each.params, each.ops)])
        return [totals.get(value) or self.new(value) for value in body.ops[1].args[1:]]

    def _pass(self, loop: Op, counted: _Counted, writes: bool) -> Block:
        """It yields the terms of the sums."""
        b, body, self.writes = self.builder, loop.blocks[0], writes
        with b.inside(Block([Value(I64)])) as block:
            self.mapping[counted.counter] = b.pure("add", block.params[0], counted.first)
            self.bind(counted.sums, [const(value.type, 0) for value in counted.sums])
            yields = dict(zip(body.params, self.inline(Block(ops=body.ops[2:], yields=body.yields)), strict=True))
            block.yields = [yields[param] for param in counted.sums]
        b.site, self.writes = loop.site, True
        return block

    def _are_apart(self, loop: Op, counter: Value) -> bool:
        """Whether no pass touches what another writes, nor reads what it has written itself."""
        accesses: dict[Buffer | int, list[Op]] = defaultdict(list)
        for op in filter(is_access, loop.walk()):
            accesses[self.source.memory_of(op.buffer)].append(op)
        inside = defined_in(loop.blocks[0])
        for ops in accesses.values():
            codes = [op.code for op in ops]
            are_blind = set(codes) == {"atomic"} and all(
                "add" in op.atomic.kind and op.result not in self.used for op in ops
            )
            if are_blind or set(codes) == {"load"}:
                continue
            if not set(codes) <= {"load", "store"} or codes != sorted(codes):
                return False
            bases, shifts = zip(*(split_constant(op.args[0]) for op in ops), strict=True)
            is_one_place = len(set(bases)) == len({op.buffer for op in ops}) == 1
            if not is_one_place or max(shifts) - min(shifts) >= abs(_slope(bases[0], counter, inside) or 0):
                return False
        return True


def _counted(loop: Op) -> _Counted | None:
    """One that counts up from 0 and carries nothing, or a sweep back that carries only sums. It holds no other loop."""
    body = loop.blocks[0]
    codes = [op.code for op in body.walk()]
    if codes[:2] != ["le", "break_if"] or not all(
        op.is_pure or is_access(op) or op.code in ("if", "check") for op in list(body.walk())[2:]
    ):
        return None
    test, exit = body.ops[:2]
    steps = dict(zip(body.params, map(split_constant, body.yields), strict=True))
    starts, inside = dict(zip(body.params, loop.args, strict=True)), defined_in(body)
    low, high = test.args
    if steps.get(low) == (low, -1) and number(high) == 0:
        counted = _Counted(low, const(I64, 1), starts[low], [param for param in body.params if param is not low])
    elif body.params == [high] and steps[high] == (high, 1) and starts[high] is const(I64, 0) and low not in inside:
        counted = _Counted(high, const(I64, 0), low, [])
    else:
        return None
    users = (op for op in body.walk() if op is not exit)
    is_plain = (
        counted.counter.name == ELEMENT
        and exit.args[0] is test.result
        and not any(test.result in op.args for op in users)
    )
    gives_sums = all(value in counted.sums or value not in inside for value in exit.args[1:])
    return counted if is_plain and gives_sums and all(_is_sum(body, param) for param in counted.sums) else None


def _is_sum(body: Block, param: Value) -> bool:
    """Whether each pass only adds to it."""
    totals = {param}

    def visit(ops: Sequence[Op]) -> bool:
        for op in ops:
            if not all(visit(block.ops) for block in op.blocks):
                return False
            choices = zip(op.results, *(block.yields for block in op.blocks), strict=True) if op.blocks else ()
            for result, *options in [(op.result, *op.args[1:])] if op.code == "select" else choices:
                if totals.issuperset(options):
                    totals.add(result)
                elif not totals.isdisjoint(options):
                    return False
            count = sum(arg in totals for arg in op.args) * (op.code != "select")
            if count > (op.code == "add"):
                return False
            totals.update(op.results[:count])
        return True

    is_float = param.type.is_float
    return (
        is_float and visit(body.ops[2:]) and [own is param for own in body.params] == [v in totals for v in body.yields]
    )


def _slope(value: Value, counter: Value, inside: set[Value]) -> int | None:
    """By how much it grows with the counter, if that is a constant."""
    if value is counter or value not in inside:
        return int(value is counter)
    if value.op is None or not value.op.is_pure:
        return None
    slopes = [_slope(arg, counter, inside) for arg in value.op.args]
    match value.op.code, slopes:
        case "add" | "sub" as code, [int(a), int(b)]:
            return a + b if code == "add" else a - b
        case "mul", [int(a), 0] if a and (factor := number(operands(value, "mul")[1])) is not None:
            return int(a * factor)
    return 0 if set(slopes) <= {0} else None
