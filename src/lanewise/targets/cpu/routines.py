"""Calls of the routines that a long kernel shares. Each is one function for each width of gang."""

import dataclasses
from collections.abc import Callable

from lanewise.analysis.shapes import OneLane, along_axis
from lanewise.ir import BOOL, Function, Op, Routine

from .frame import Frame
from .gang import Gang

WriteBody = Callable[[Gang, Function], None]


def call(gang: Gang, op: Op, write_body: WriteBody) -> str:
    asm, (routine, index), frame = gang.asm, op.callee, gang.frame
    width = gang.width if gang.varies(op.result) else 1
    if (routine, width) not in frame.routines:
        frame.routines[routine, width] = _define(frame, routine, width, write_body)
    results, name = frame.routines[routine, width]
    if (routine, *op.args) not in gang.cache:
        args = [
            f"{gang.vector_of(arg.type) if width > 1 else gang.type_of(arg)} {gang.like(arg, op.result)}"
            for arg in op.args
        ]
        args += [f"i64 {gang.bits(gang.on)}"] if width > 1 else []
        gang.cache[routine, *op.args] = asm.let(f"call {frame.convention} {results} {name}({', '.join(args)})")
    return asm.let(f"extractvalue {results} {gang.cache[routine, *op.args]}, {index}")


def _define(caller: Frame, routine: Routine, width: int, write_body: WriteBody) -> tuple[str, str]:
    """Gives the type of its results, and its name. It takes the mask too, so that idle lanes take no rare path."""
    function = dataclasses.replace(caller.function, body=routine.body, group_size=None, tile=())
    frame = Frame(function, caller.tables, caller.declarations)
    gang, asm = Gang(frame, along_axis(function, 0) if width > 1 else OneLane(function), width), frame.asm
    gang.texts = {param: f"%argument{number}" for number, param in enumerate(routine.body.params)}
    parameters = [f"{gang.type_of(param)} {text}" for param, text in gang.texts.items()]
    if width > 1:
        bits = "%mask" if width == 64 else asm.let(f"trunc i64 %mask to i{width}")
        gang.mask = asm.let(f"bitcast i{width} {bits} to {gang.vector_of(BOOL)}")
        parameters.append("i64 %mask")
    write_body(gang, function)
    yields = routine.body.yields
    types = [gang.vector_of(value.type) if width > 1 else gang.type_of(value) for value in yields]
    results, packed = f"{{{', '.join(types)}}}", "poison"
    for index, (type, value) in enumerate(zip(types, yields, strict=True)):
        text = gang.vector(value) if width > 1 else gang.scalar(value)
        packed = asm.let(f"insertvalue {results} {packed}, {type} {text}, {index}")
    asm.do(f"ret {results} {packed}")
    name = f"@{routine.name}.{len(caller.routines)}"
    header = f"internal {frame.convention} {results} {name}({', '.join(parameters)}) {frame.attributes}"
    frame.declarations[name] = asm.define(header)
    return results, name
