"""Which values and buffers have a derivative, and which uses of them cannot be differentiated."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from lanewise.analysis.access import defined_in, used_values
from lanewise.ir import OPERATIONS, U16, Block, Buffer, Function, Op, Space, Value
from lanewise.ir.refusals import gradient_error

from .levels import EDGES, is_rule, is_rule_token, is_write, running, walk, written_value

_FLAT = ("floor", "ceil", "trunc", "rint")
_MOVES = ("select", "shuffle", "from_half", "to_half")
"""All that a `float16` passes through, since it travels as its bits."""
_STOP = "wrap the value in lw.stop_gradient(...) if its derivative is not wanted"


class Activity:
    def __init__(
        self, ops: Sequence[Op], buffers: Iterable[Buffer], values: Iterable[Value] = (), token: Value | None = None
    ) -> None:
        """What follows from these buffers and values, and from the sources of the level with this token."""
        self.ops, self.values = ops, set(values)
        self.buffers: dict[Buffer, Op | None] = dict.fromkeys(buffers)
        """Each with the write that made it so, unless it was given."""
        self.tokens = {token} if token else set()
        """The level's, and those of the custom rules that it needs."""
        count = -1
        while count < (count := len(self.values) + len(self.buffers) + len(self.tokens)):
            self._visit(ops, None)

    def _visit(self, ops: Iterable[Op], owner: Op | None) -> None:
        for op in ops:
            if is_rule(op):
                continue
            for block in op.blocks:
                self._visit(block.ops, op)
            for sources, targets in transfers(op, owner):
                self.values.update(b for a, b in zip(sources, targets, strict=True) if a in self.values)
            if is_write(op):
                if not self.values.isdisjoint(written_value(op)):
                    self.buffers.setdefault(op.buffer, op)
            elif op.code == "sink" and is_rule_token(op.args[0]):
                if op.args[2] in self.values:
                    self.tokens.add(op.args[0])
            elif op.code in ("sink", "touch"):
                # An inner derivative that has yet to be taken may depend on anything.
                if self.values and op.args[0] not in self.tokens and not is_rule_token(op.args[0]):
                    self.buffers.setdefault(op.buffer, op)
            elif op.results and not op.blocks and self._gives_derivative(op):
                self.values.add(op.result)

    def _gives_derivative(self, op: Op) -> bool:
        if op.code == "load":
            return op.buffer in self.buffers
        if op.code == "source":
            return op.args[0] in self.tokens or op.args[2] in self.values
        if op.code == "graft":
            return op.args[1] in self.values
        carries = op.code in _MOVES or (op.result.type.is_float and op.code not in _FLAT)
        return carries and not self.values.isdisjoint(op.args)

    def keep_useful(self) -> None:
        """Forgets the derivatives that reach no result."""
        feeds: dict[Value | Buffer, list[Value | Buffer]] = defaultdict(list)
        pending: list[Value | Buffer] = [buffer for buffer in self.buffers if buffer.space is Space.ARGUMENT]
        ops = list(running(self.ops))
        owners = {inner: op for op in ops if op.code == "loop" for inner in op.blocks[0].ops}
        for op in ops:
            for sources, targets in transfers(op, owners.get(op)):
                for source, target in zip(sources, targets, strict=True):
                    feeds[target].append(source)
            if is_write(op):
                feeds[op.buffer] += written_value(op)
            elif op.code == "sink":
                pending += op.args[2:] * self.takes(op)
            elif op.results and not op.blocks:
                feeds[op.result] += [op.buffer] if op.code == "load" else op.args[op.code == "graft" :]
        useful: set[Value | Buffer] = set()
        while pending:
            if (thing := pending.pop()) not in useful and (thing in self.values or thing in self.buffers):
                useful.add(thing)
                pending += feeds[thing]
        self.values &= useful
        self.buffers = {buffer: write for buffer, write in self.buffers.items() if buffer in useful}

    def takes(self, op: Op) -> bool:
        """Whether it is an edge or a rule that this derivative passes through."""
        return (op.code in EDGES or is_rule(op)) and op.args[0] in self.tokens

    def is_involved(self, op: Op) -> bool:
        """Whether the sweep back has work to do for it, apart from what is inside it."""
        if is_rule(op):
            return self.takes(op)
        writes = is_write(op) and op.buffer in self.buffers
        return writes or op.code == "barrier" or self.takes(op) or not self.values.isdisjoint(op.results)

    def touches(self, op: Op) -> bool:
        inner = (inner for block in op.blocks if not is_rule(op) for inner in block.ops)
        return self.is_involved(op) or any(map(self.touches, inner))

    def outer_values(self, block: Block) -> list[Value]:
        """The values with derivatives that a block uses and does not define."""
        ops, own = list(running(block.ops)), defined_in(block)
        blocks = [block, *(inner for op in ops for inner in op.blocks)]
        used = [*(value for op in ops for value in op.args), *(value for inner in blocks for value in inner.yields)]
        return [value for value in dict.fromkeys(used) if value in self.values and value not in own]

    def refuse_losses(self, function: Function, is_forward: bool = False) -> None:
        """Every argument that may hold a derivative must have been given."""
        for problem, op in self._losses(used_values(function), is_forward):
            raise gradient_error(problem, op.site)

    def _losses(self, used: set[Value], is_forward: bool) -> Iterator[tuple[str, Op]]:
        for op in running(self.ops):
            tracked = [arg for arg in op.args if arg in self.values]
            if op.code == "atomic" and op.result in used:
                problem = "The old value of an atomic depends on the order of the items, which a gradient cannot repeat"
                yield f"{problem}: work it out in a launch of its own, with no tracked argument.", op
            elif op.code == "atomic" and op.buffer in self.buffers and not op.atomic.kind.startswith("add"):
                problem = f"lw.atomic.{op.atomic.kind} of a tracked value or array has no derivative"
                yield f"{problem}: use lw.atomic.add or lw.reduce, or {_STOP}.", op
            elif tracked and (op.code in ("bitcast", "scale") or _takes_bits(op, tracked)):
                yield f"This takes the bits of a tracked value, which have no derivative: {_STOP}.", op
            elif tracked and op.code == "last_slope":
                problem = "np.linalg's eigh, qr and svd have no second derivative in a kernel"
                yield f"{problem}: work out the first by its formula, or {_STOP}.", op
            elif is_forward and op.code == "sink" and is_rule_token(op.args[0]) and tracked:
                problem = "lw.jvp cannot use the rule of an lw.custom_vjp, which runs backwards"
                yield f"{problem}: use lw.vjp or lw.grad, or call the function without its rule.", op
        ruled = {op.args[0] for op in walk(self.ops) if is_rule(op)}
        for token in filter(is_rule_token, self.tokens - ruled):
            yield "This lw.custom_vjp has no rule: call its .defvjp(forward, backward).", token.op  # type: ignore[misc]
        for buffer, write in self.buffers.items():
            if write is not None and buffer.space is Space.ARGUMENT:
                problem = f"This stores a differentiated value in `{buffer.name}`, which cannot hold its derivative"
                yield f"{problem}: return the value instead, or {_STOP}.", write


def transfers(op: Op, owner: Op | None) -> Iterator[tuple[Sequence[Value], Sequence[Value]]]:
    """The values that a branch, a loop or an exit hands on, with those that receive them."""
    if op.code == "if":
        yield from ((block.yields, op.results) for block in op.blocks)
    elif op.code == "loop":
        yield from ((values, op.blocks[0].params) for values in (op.args, op.blocks[0].yields))
    elif op.code == "break_if" and owner is not None:
        yield op.args[1:], owner.results
    elif op.code == "fold":
        yield op.args[1:], op.results
        yield from ((block.yields * 3, op.blocks[1].params + op.results) for block in op.blocks)


def _takes_bits(op: Op, tracked: list[Value]) -> bool:
    if not any(value.type is U16 for value in tracked) or op.code in (*_MOVES, "graft"):
        return False
    return op.is_pure and not OPERATIONS[op.code].compares
