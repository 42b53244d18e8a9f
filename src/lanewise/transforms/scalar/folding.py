"""A builder that folds constants, applies `algebra` and reuses equal values as it goes."""

import contextlib
from collections.abc import Hashable, Iterator

from lanewise.ir import BOOL, OPERATIONS, Attribute, Block, Builder, Const, Function, Type, Undefined, Value, undefined
from lanewise.ir.algebra import RULES
from lanewise.ir.evaluation import fold
from lanewise.transforms.rewriter import Rewriter


class FoldingBuilder(Builder):
    def __init__(self, function: Function) -> None:
        super().__init__(function)
        self.known: dict[Hashable, Value] = {}
        """What has been computed in this block or one around it, oldest first."""

    def pure(
        self, code: str, *args: Value, type: Type | None = None, attr: Attribute = None, exact: bool = False
    ) -> Value:
        operation = OPERATIONS[code]
        type = type or (BOOL if operation.compares else args[-1].type)
        if operation.commutes and isinstance(args[0], Const):
            args = args[::-1]
        # Nothing needs to know that 64-bit arithmetic is exact, and equal addresses must look equal.
        exact = exact and (type.bits < 64 or code == "cast")
        key = (code, args, type, attr, exact)
        value = self.known.get(key)
        if value is None and operation.commutes:
            value = self.known.get((code, args[::-1], type, attr, exact))
        if value is None:
            value = self._fold(code, args, type) or super().pure(code, *args, type=type, attr=attr, exact=exact)
            self.known[key] = value
        return value

    def _fold(self, code: str, args: tuple[Value, ...], type: Type) -> Value | None:
        if not args:
            return None
        if code == "cast" and isinstance(args[0], Undefined):
            return undefined(type)
        constants = [arg for arg in args if isinstance(arg, Const)]
        if len(constants) == len(args):
            return fold(code, constants, type)
        return RULES[code](self, type, *args) if code in RULES else None

    @contextlib.contextmanager
    def inside(self, block: Block) -> Iterator[Block]:
        visible = len(self.known)
        with super().inside(block):
            yield block
        while len(self.known) > visible:
            self.known.popitem()


class FoldingRewriter(Rewriter):
    builder_class = FoldingBuilder
    builder: FoldingBuilder
