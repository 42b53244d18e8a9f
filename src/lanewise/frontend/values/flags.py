"""The bit operators of an `IntFlag`, whose results are flags too, and whose `~` keeps to the bits of its class."""

import enum
import functools
import operator

from lanewise.frontend.context import Context
from lanewise.frontend.objects.structure import NUMBER
from lanewise.frontend.refusals import Refusal, fold

from . import arithmetic, comparisons
from .arithmetic import Operator
from .classes import Record, Term, class_of, is_plain
from .conversions import number, scalar


def class_of_result(operation: Operator, a: Term, b: Term) -> type[enum.Flag] | None:
    """The flag's class, if the operator that Python picks for these two numbers is a flag's."""
    left, right = class_of(a), class_of(b)
    if operation not in (operator.and_, operator.or_, operator.xor) or not issubclass(right, int):
        return None
    chosen = right if left is int else left
    return chosen if issubclass(chosen, enum.Flag) else None


def combined(cx: Context, operation: Operator, kind: type[enum.Flag], a: Term, b: Term) -> Term:
    if is_plain((a, b)):
        return fold(operation, a, b)
    bits = arithmetic.binary(cx, operation, number(a, "A flag"), number(b, "A flag"))
    if operation is not operator.and_:
        keeps_others = kind._boundary_ is enum.KEEP  # type: ignore[attr-defined]
        _require_within(cx, kind, bits, 2**63 - 1 if keeps_others else _all_of(kind))
    return Record(kind, (NUMBER,), (bits,))


def inverted(cx: Context, flag: Term) -> Term:
    if type(flag) is not Record:
        return fold(operator.invert, flag)
    kind, bits = flag.kind, flag.fields[0]
    assert issubclass(kind, enum.Flag)
    mask = fold(lambda: ~kind(0)).value
    if any(fold(operator.invert, member) != member.value ^ mask for member in kind.__members__.values()):
        raise Refusal(
            f"Kernels take `~` of a {kind.__name__} only as a constant: annotate its parameter with lw.Const."
        )
    _require_within(cx, kind, bits, mask)
    return Record(kind, (NUMBER,), (arithmetic.binary(cx, operator.xor, bits, mask),))


def _all_of(kind: type[enum.Flag]) -> int:
    return functools.reduce(operator.or_, (member.value for member in kind.__members__.values()), 0)


def _require_within(cx: Context, kind: type, bits: Term, mask: int) -> None:
    """What Python makes of other bits depends on its version."""
    fits = comparisons.compare(cx, operator.eq, arithmetic.binary(cx, operator.and_, bits, ~mask), 0)
    problem = f" has bits that {kind.__name__} lacks; use int(...) of the flag to work on any bits"
    cx.require(scalar(fits).value, ValueError, scalar(bits), problem)
