"""Starts a translation: gives the kernel its arguments, and turns a refusal into the error that the user sees."""

import collections
import contextlib
import functools
import sys
import types
from collections.abc import Iterator

from lanewise.compiling import compile_work
from lanewise.errors import Error, LaunchError
from lanewise.ir import ArraySpec, Buffer, ConstSpec, RecordSpec, Signature, Site, Spec, Value

from .arrays.access import from_cell
from .arrays.indexes import ZERO
from .context import Context, NeedsGroups
from .control.calls import call
from .control.repeats import Repeats
from .limits import MAX_OPERATIONS
from .objects.captures import lift
from .objects.watching import read_attribute
from .refusals import Refusal, Unreachable, compile_error
from .source.scopes import Scope
from .translation import Translation
from .values.classes import Array, Frame, Record, Scalar, Term
from .values.kinds import DTYPES, PART_TYPE, WEAK, kind_of_dtype, part_count

_EXTRA_PYTHON_FRAMES = 6000
"""Enough for the deepest calls and branches that the limits allow."""
_USUAL_GROUPS = {1: "64", 2: "(8, 8)", 3: "(4, 4, 4)"}


@compile_work
def translate(function: types.FunctionType, signature: Signature) -> Translation:
    """Raises `CompileError`, or `LaunchError` for a group size that does not suit the kernel."""
    group_size, repeats = None, Repeats(may_skip=True)
    with _deep_recursion():
        while (outcome := _attempt(function, signature, group_size, repeats)) is None or outcome is NeedsGroups:
            group_size = signature.group_size if outcome is NeedsGroups else group_size
            repeats = Repeats(may_skip=outcome is NeedsGroups and repeats.may_skip)
    if not isinstance(outcome, Translation):
        raise outcome  # Raised from here, it shows none of the compiler's frames.
    return outcome


def _attempt(
    function: types.FunctionType, signature: Signature, group_size: tuple[int, ...] | None, repeats: Repeats
) -> Translation | Error | type[NeedsGroups] | None:
    """`NeedsGroups` if it must be translated again as a group kernel, and None if again with no call skipped."""
    code = function.__code__
    cx = Context.start(function.__name__, Site(code.co_filename, code.co_firstlineno, 0, code.co_name), signature)
    assert isinstance(cx, Context)
    cx.function.group_size = group_size
    cx.memo["repeats"] = repeats
    cx.call = functools.partial(call, cx)
    cx.frame = Frame(function, code.co_name, Scope(collections.Counter(), frozenset()), {}, None, None, (), False)
    try:
        if function.__defaults__:  # Binding fills them in.
            read_attribute(cx, function, "__defaults__")
        with contextlib.suppress(Unreachable):
            cx.call(function, *_Arguments(cx).values())
    except NeedsGroups:
        return _unfit_for_groups(cx) or NeedsGroups
    except Refusal as refusal:
        return None if repeats.has_skipped and cx.work <= MAX_OPERATIONS else compile_error(str(refusal), cx.site)
    except RecursionError:
        return compile_error("This is nested too deeply to compile: split it into several statements.", cx.site)
    except LaunchError as error:
        return error.with_traceback(None)
    if repeats.has_skipped:
        return None
    captures, warnings = tuple(cx.captures.values()), cx.traps.warnings(cx.function)
    return Translation(cx.function, captures, warnings, frozenset(cx.from_end), cx.reads, cx.memo.get("announced"))


def _unfit_for_groups(cx: Context) -> LaunchError | None:
    signature = cx.function.signature
    uses = f"{cx.function.name} uses work-groups (line {cx.site.lineno} of {cx.site.filename})"
    if signature.axes is not None or signature.ndim not in _USUAL_GROUPS:
        return LaunchError(
            f"{uses}, so its size is 1 to 3 lengths: launch those, and work out other ids from theirs in the kernel."
        )
    if signature.group_size is None:
        return LaunchError(
            f"{uses}, so it needs a group_size that divides its size: pass, say, "
            f"group_size={_USUAL_GROUPS[signature.ndim]}."
        )
    return None


@contextlib.contextmanager
def _deep_recursion() -> Iterator[None]:
    sys.setrecursionlimit(sys.getrecursionlimit() + _EXTRA_PYTHON_FRAMES)
    try:
        yield
    finally:
        sys.setrecursionlimit(sys.getrecursionlimit() - _EXTRA_PYTHON_FRAMES)


class _Arguments:
    """Reads the slots and buffers in the order in which the signature lays them out."""

    def __init__(self, cx: Context) -> None:
        self.cx = cx
        slots = enumerate(cx.function.slots)
        self.slots = iter([index for index, slot in slots if slot.role in ("scalar", "shape", "stride")])
        self.buffers: Iterator[Buffer] = iter(cx.function.arguments)

    def values(self) -> list[Term]:
        signature = self.cx.function.signature
        return [self._value(name, spec) for name, spec in zip(signature.names, signature.arguments, strict=True)]

    def _value(self, name: str, spec: Spec) -> Term:
        cx = self.cx
        if isinstance(spec, ConstSpec):
            return lift(cx, spec.value, name)
        if isinstance(spec, RecordSpec):
            fields = tuple(self._value(name, inner) for inner in spec.fields)
            return fields if spec.kind is tuple else Record(spec.kind, spec.names, fields)
        kind = kind_of_dtype(spec.dtype)
        if isinstance(spec, ArraySpec):
            buffer = next(self.buffers)
            shape, strides = self._take(spec.ndim), self._take(spec.ndim)
            return Array(buffer.name, kind, (buffer,), cx.selector_of(buffer), ZERO, shape, strides)
        if spec.weak:
            kind = next(weak for weak in WEAK if DTYPES[weak] == spec.dtype)
        return Scalar(kind, tuple(from_cell(cx, cell, PART_TYPE[kind]) for cell in self._take(part_count(kind))))

    def _take(self, count: int) -> tuple[Value, ...]:
        return tuple(self.cx.slot(next(self.slots)) for _ in range(count))
