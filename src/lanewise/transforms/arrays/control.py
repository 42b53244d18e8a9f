"""Shorthand for passes that write branches, counted loops and index arithmetic of their own."""

from collections.abc import Callable, Sequence

from lanewise.ir import BOOL, I64, U8, Block, Buffer, Builder, Const, Space, Type, Value, const

Values = list[Value]


class Control:
    def __init__(self, builder: Builder) -> None:
        self.builder = builder

    def value(self, value: Value | int) -> Value:
        return value if isinstance(value, Value) else const(BOOL if isinstance(value, bool) else I64, value)

    def pure(self, code: str, *args: Value | int) -> Value:
        return self.builder.pure(code, *map(self.value, args))

    def when(self, condition: Value, then: Callable[[], Values], otherwise: Callable[[], Values] = list) -> Values:
        if isinstance(condition, Const):
            return then() if condition.value else otherwise()
        blocks = Block(), Block()
        for block, run in zip(blocks, (then, otherwise), strict=True):
            with self.builder.inside(block):
                block.yields = run()
        return self.builder.branch(condition, *blocks)

    def repeat(
        self,
        start: Value | int,
        stop: Value | int,
        body: Callable[[Value, Values], Values],
        carried: Sequence[Value] = (),
        step: int = 1,
    ) -> Values:
        """`body` takes the counter and what the last pass gave."""
        builder, types = self.builder, [value.type for value in carried]
        if self.pure("le", stop, start) is const(BOOL, True):
            return list(carried)
        with builder.inside(Block([Value(type) for type in (I64, *types)])) as block:
            counter, *given = block.params
            builder.emit("break_if", [self.pure("le", stop, counter), *given])
            results = body(counter, given)
            block.yields = [self.pure("add", counter, step), *results]
        return builder.loop([self.value(start), *carried], block, types)


class Shelf:
    """Memory for a row of values at each place."""

    def __init__(self, builder: Builder, types: Sequence[Type], length: int, space: Space = Space.PRIVATE) -> None:
        self.builder, self.types = builder, types
        cells = (U8 if type is BOOL else type for type in types)
        self.buffers = [Buffer("totals", cell, space, length, ndim=1, is_workspace=True) for cell in cells]

    def put(self, place: Value, values: Values) -> Values:
        for buffer, value in zip(self.buffers, values, strict=True):
            self.builder.store(buffer, place, self.builder.cast(value, buffer.type))
        return []

    def get(self, place: Value) -> Values:
        cells = [self.builder.load(buffer, place) for buffer in self.buffers]
        pairs = zip(cells, self.types, strict=True)
        return [self.builder.pure("ne", cell, const(U8, 0)) if type is BOOL else cell for cell, type in pairs]
