"""Moves `float64` arithmetic on a launch's scalars to the host, since many GPUs have none, or do it slowly.

`np.float32(20 / width)` is the same for every item. Its result becomes one more slot, which the host derives.
"""

import dataclasses
from collections.abc import Sequence

from lanewise.ir import BOOL, F64, U8, U64, Block, Const, Function, Op, Slot, Space, Undefined, Value, const
from lanewise.ir.evaluation import EVALUATED
from lanewise.transforms.rewriter import Rewriter
from lanewise.transforms.scalar.dead_code import remove_dead_code

_MOST_OPTIONAL_OPS = 24
"""Where the device has `float64`, a longer computation is left to it, since the host's time adds to each launch."""


def move_to_host(function: Function, has_float64: bool) -> tuple[Function, Function | None]:
    """The function with its new slots, and one that yields those from the others."""
    mover = _Mover(function, has_float64)
    if not mover.movable:
        return function, None
    moved = remove_dead_code(mover.run())
    used = [op for op in moved.body.walk() if op.code == "slot" and op.slot >= len(function.slots)]
    numbers = {old: new for new, old in enumerate(dict.fromkeys(op.slot for op in used), len(function.slots))}
    outputs = [mover.outputs[number] for number in numbers]
    program = mover.program(outputs)
    if has_float64 and not _is_worth_moving(program):
        return function, None
    for op in used:
        op.attr = numbers[op.slot]
    slots = [Slot("scalar", U8 if value.type is BOOL else value.type, value.name or "derived") for value in outputs]
    signature = dataclasses.replace(function.signature, fast_math=False)
    derive = dataclasses.replace(function, signature=signature, body=program, group_size=None, tile=())
    return dataclasses.replace(moved, slots=[*function.slots, *slots]), _Clamper(derive).run() if outputs else None


def _is_worth_moving(program: Block) -> bool:
    ops = list(program.walk())
    is_short = len(ops) <= _MOST_OPTIONAL_OPS
    return any(op.code == "quot" or (is_short and op.code in ("div", "sqrt")) for op in ops)


class _Clamper(Rewriter):
    """The host runs everything, even what a branch or a check would keep each item from."""

    def rewrite(self, op: Op) -> Sequence[Value]:
        args, pure = [self.new(arg) for arg in op.args], self.builder.pure
        if op.code == "quot":
            return [
                pure(
                    "quot",
                    args[0],
                    pure("select", pure("eq", args[1], const(args[1].type, 0)), const(args[1].type, 1), args[1]),
                )
            ]
        if op.code == "load":
            inside = pure("within", args[0], const(args[0].type, op.buffer.length))
            return self.builder.emit(
                "load", [pure("select", inside, args[0], const(args[0].type, 0))], [op.result.type], attr=op.attr
            ).results
        return self.copy(op)


class _Mover(Rewriter):
    def __init__(self, function: Function, has_float64: bool) -> None:
        super().__init__(function)
        self.has_float64 = has_float64
        self.known: set[Value] = set()
        """The values that depend on slots alone."""
        self.movable: set[Value] = set()
        """Those of them that take `float64` or an integer division to compute."""
        self.ops: list[Op] = []
        self.outputs: dict[int, Value] = {}
        self._find(function.body)

    def _find(self, block: Block) -> None:
        for op in block.ops:
            if not self._is_known(op):
                for inner in op.blocks:
                    self._find(inner)
                continue
            self.ops.append(op)
            self.known.update(op.results)
            values = [value for inner in op.walk() for value in (*_operands(inner), *inner.results)]
            is_slow = op.code == "quot" or any(value.type is F64 or value in self.movable for value in values)
            if op.code != "slot" and is_slow:
                self.movable.update(op.results)
        if not self.has_float64:
            self.movable.update(value for value in self.known if value.type is F64)

    def _is_known(self, op: Op) -> bool:
        inside = list(op.walk())
        if op.code == "break_if" or not all(map(_is_portable, inside)):
            return False
        defined = {value for inner in inside for value in inner.results}
        defined.update(param for inner in inside for block in inner.blocks for param in block.params)
        return all(
            value in defined or value in self.known or isinstance(value, Const | Undefined)
            for inner in inside
            for value in _operands(inner)
        )

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.code in ("check", "print") and not self.has_float64:
            return self.builder.emit(op.code, [self._reported(arg) for arg in op.args], attr=op.attr).results
        copies = self.copy(op)
        return [self._moved(old) if old in self.movable else new for old, new in zip(op.results, copies, strict=True)]

    def _moved(self, value: Value) -> Value:
        number = len(self.source.slots) + len(self.outputs)
        self.outputs[number] = value
        slot = self.builder.pure("slot", type=U8 if value.type is BOOL else value.type, attr=number)
        return self.builder.pure("ne", slot, const(U8, 0)) if value.type is BOOL else slot

    def _reported(self, value: Value) -> Value:
        """A report carries a float as its bits, which any device can pass on."""
        if value.type is not F64 or value not in self.known:
            return self.new(value)
        self.ops.append(Op("bitcast", [value], [U64], None, self.builder.site))
        return self._moved(self.ops[-1].result)

    def program(self, outputs: list[Value]) -> Block:
        needed, ops = set(outputs), []
        for op in reversed(self.ops):
            if not needed.isdisjoint(op.results):
                ops.append(op)
                needed.update(value for inner in op.walk() for value in _operands(inner))
        return Block(ops=ops[::-1], yields=outputs)


def _operands(op: Op) -> list[Value]:
    return [*op.args, *(value for block in op.blocks for value in block.yields)]


def _is_portable(op: Op) -> bool:
    """Whether the host can run it, even on a path that no item takes."""
    if op.is_pure:
        return (op.code in EVALUATED and op.code != "rsqrt") or op.code == "slot"
    if op.code == "load":
        return op.buffer.space is Space.TABLE
    return op.code in ("if", "break_if") or (op.code == "loop" and op.passes is not None)
