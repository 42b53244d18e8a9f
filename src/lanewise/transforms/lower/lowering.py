"""Spells out the operations that a target has no instruction for, and drops the hints that nothing proved."""

import dataclasses
from collections.abc import Collection, Sequence

from lanewise.ir import F32, Callee, Function, Op, Routine, Value
from lanewise.transforms.scalar.simplify import Simplifier

from .division import divide
from .emulation import EMULATIONS


def lower(function: Function, emulated: Collection[str]) -> Function:
    return _Lowering(function, emulated).run()


class _Lowering(Simplifier):
    def __init__(self, function: Function, emulated: Collection[str]) -> None:
        super().__init__(function)
        self.emulated = emulated
        self.routines: dict[Routine, Routine] = {}

    def rewrite(self, op: Op) -> Sequence[Value]:
        match op.code:
            case "likely" | "item_id":
                return self.news(op.args[:1])
            case "check" if not (self.source.signature.checked or op.fault.explicit):
                return []
            case "call":
                routine, index = op.callee
                if routine not in self.routines:
                    body = lower(dataclasses.replace(self.source, body=routine.body), self.emulated).body
                    self.routines[routine] = Routine(routine.name, body)
                callee = Callee(self.routines[routine], index)
                return [self.builder.pure("call", *self.news(op.args), type=op.result.type, attr=callee)]
            case "floordiv" | "mod":
                x, y = self.news(op.args)
                return [divide(self.builder, op.code, x, y)]
            case code if code in self.emulated and (code != "fma" or op.result.type is F32):
                return [EMULATIONS[code](self.builder, *self.news(op.args))]
        return super().rewrite(op)
