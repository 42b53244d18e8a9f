"""Starts a translation: gives the kernel its arguments, and turns a refusal into the error that the user sees."""

import collections
import contextlib
import functools
import sys
import types
from collections.abc import Hashable, Iterator

from lanewise.compiling import compile_work
from lanewise.errors import Error, LaunchError
from lanewise.ir import Signature, Site

from .arguments import Arguments
from .arrays import structured
from .arrays.homes import taken_home
from .arrays.limits import check_lengths
from .context import Context, NeedsGroups
from .control.calls import call
from .control.generators import start_generator
from .control.repeats import RepeatedCalls
from .limits import MAX_OPERATIONS
from .objects.watching import read_attribute
from .refusals import NeedsLengths, Refusal, Unreachable, compile_error
from .source.scopes import Scope
from .translation import Translation
from .values.classes import Frame
from .values.kinds import add_imported_kinds

_EXTRA_PYTHON_FRAMES = 6000
"""Enough for the deepest calls and branches that the limits allow."""
_USUAL_GROUPS = {1: "64", 2: "(8, 8)", 3: "(4, 4, 4)"}


@compile_work
def translate(function: types.FunctionType, signature: Signature) -> Translation:
    """Raises `CompileError`, or `LaunchError` for a group size that does not suit the kernel."""
    add_imported_kinds()
    group_size, repeats = None, RepeatedCalls(may_skip=True)
    with _deep_recursion():
        while (outcome := _attempt(function, signature, group_size, repeats)) is None or outcome is NeedsGroups:
            group_size = signature.group_size if outcome is NeedsGroups else group_size
            repeats = RepeatedCalls(may_skip=outcome is NeedsGroups and repeats.may_skip)
    if not isinstance(outcome, Translation):
        raise outcome  # Raised from here, it shows none of the compiler's frames.
    return outcome


def _attempt(
    function: types.FunctionType, signature: Signature, group_size: tuple[int, ...] | None, repeats: RepeatedCalls
) -> Translation | Error | type[NeedsGroups] | None:
    """`NeedsGroups` if it must be translated again as a group kernel, and None if again with no call skipped."""
    cx = _start(function, signature, {})
    cx.function.group_size = group_size
    cx.inline = functools.partial(repeats.inline, cx)
    try:
        if function.__defaults__:  # Binding fills them in.
            read_attribute(cx, function, "__defaults__")
        with contextlib.suppress(Unreachable):
            cx.call(function, *Arguments(cx).values())
        check_lengths(cx)
    except NeedsGroups:
        return _unfit_for_groups(cx) or NeedsGroups
    except Refusal as refusal:
        if repeats.has_skipped and cx.work <= MAX_OPERATIONS:
            return None
        refused = compile_error(str(refusal), cx.site)
        return NeedsLengths(refused, cx.wanted_axes) if cx.wanted_axes else refused
    except RecursionError:
        return compile_error("This is nested too deeply to compile: split it into several statements.", cx.site)
    except LaunchError as error:
        return error.with_traceback(None)
    if repeats.has_skipped:
        return None
    captures, warnings = tuple(cx.captures.values()), cx.traps.warnings(cx.function)
    return Translation(cx.function, captures, warnings, frozenset(cx.from_end), cx.reads, cx.announced)


def _start(function: types.FunctionType, signature: Signature, routines: dict[Hashable, object]) -> Context:
    code = function.__code__
    cx = Context.start(function.__name__, Site(code.co_filename, code.co_firstlineno, 0, code.co_name), signature)
    assert isinstance(cx, Context)
    cx.inline, cx.routines = lambda callee, args, run: run(), routines
    cx.call = functools.partial(call, cx)
    cx.start_generator = functools.partial(start_generator, cx)
    cx.taken_home = functools.partial(taken_home, cx)
    cx.structured_table = functools.partial(structured.table, cx)
    # The routines outlive this, and must not keep the user's function and constants alive.
    cx.later = functools.partial(_start, _start, Signature((), (), 1, fast_math=signature.fast_math), routines)  # type: ignore[arg-type]
    cx.frame = Frame(function, code.co_name, Scope(collections.Counter(), frozenset()), {}, None, None, (), False)
    return cx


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
