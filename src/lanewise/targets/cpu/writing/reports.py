"""Calls back to the worker: failed checks, prints, and the polls that let Ctrl-C into a long loop."""

from collections.abc import Sequence

from lanewise.ir import Op, Value
from lanewise.ir.messages import RETRY

from .assembler import scalar_type
from .frame import POLL_CYCLES
from .gang import Gang


def check(gang: Gang, op: Op) -> None:
    """The first lane that fails is reported, and the run of tasks ends there."""
    asm, condition = gang.asm, op.args[0]
    failing = gang.among_on(gang.vector(condition), False) if gang.varies(condition) else gang.mask
    fails = (
        gang.any(failing) if failing and gang.varies(condition) else asm.let(f"xor i1 {gang.scalar(condition)}, true")
    )

    def report() -> None:
        with gang.scope(failing):
            _report(gang, op, op.args[1:], gang.first_lane(failing))

    if op.fault is RETRY:
        asm.branch(fails, gang.frame.retry, stay := asm.fresh("stay"), rare=True)
        asm.start(stay)
    else:
        gang.frame.stop_if(fails, report)


def print_(gang: Gang, op: Op) -> None:
    with gang.each_lane() as lane:
        _report(gang, op, op.args, lane)
    poll(gang, POLL_CYCLES >> 6)


def _report(gang: Gang, op: Op, values: Sequence[Value], lane: str) -> None:
    asm, words = gang.asm, gang.frame.staging(5)
    for index, value in enumerate(values):
        type, word = value.type, gang.lane(value, lane)
        if type.is_float:
            word = asm.let(f"bitcast {scalar_type(type)} {word} to i{type.bits}")
        if type.bits < 64:
            word = asm.let(f"{'sext' if type.is_signed else 'zext'} i{type.bits} {word} to i64")
        asm.do(f"store i64 {word}, ptr {asm.let(f'getelementptr i64, ptr {words}, i64 {index}')}")
    report = asm.let(f"load ptr, ptr {asm.let('getelementptr ptr, ptr %worker, i64 1')}")
    asm.do(f"call void {report}(ptr %worker, i64 {len(gang.frame.reports)}, ptr {words}, i64 {len(values)}) cold")
    gang.frame.reports.append(op)


def poll(gang: Gang, cycles: int) -> None:
    """Counts `cycles` against the time between polls."""
    asm, budget = gang.asm, gang.frame.budget()
    left = asm.i64("sub", asm.let(f"load i64, ptr {budget}"), cycles)
    asm.do(f"store i64 {left}, ptr {budget}")
    with asm.when(asm.i64("icmp slt", left, 0), rare=True):
        asm.do(f"store i64 {POLL_CYCLES}, ptr {budget}")
        must_stop = asm.let(f"call i32 {asm.let('load ptr, ptr %worker')}(ptr %worker) cold")
        gang.frame.stop_if(asm.let(f"icmp ne i32 {must_stop}, 0"))
