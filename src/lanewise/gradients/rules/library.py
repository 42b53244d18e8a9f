"""The library's calls on tracked values. Each rule gets the function that it stands in for.

Sums and products have derivatives of their own. Other operators run as the launches that they are.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any, cast

from lanewise.gradients.memory import moves
from lanewise.gradients.operations.library import Product, Sums
from lanewise.gradients.refusals import STOP, refuse
from lanewise.gradients.scalars import node_of
from lanewise.language.constants import Const
from lanewise.language.ids import global_id
from lanewise.language.tracking import plain_number
from lanewise.library.folds import Operator, make_fold
from lanewise.library.gemm.product import sides_of
from lanewise.library.lines import axis_number, axis_numbers, flattened
from lanewise.library.sorting import interface as sorting
from lanewise.runtime.job import begin
from lanewise.runtime.kernel.definition import kernel
from lanewise.runtime.memory.array import Array
from lanewise.runtime.memory.layout import Shape
from lanewise.runtime.memory.view import NumpyArray, element_type
from lanewise.runtime.schedule.queue import Queue, blocking_queue

from .arrays import element, graft, stopped
from .choice import trace_for
from .launches import SUMS, refuse_initial

Function = Callable[..., Any]


def reduce(function: Function, x: object, op: Operator = operator.add, **options: Any) -> object:
    def outline(shape: Shape) -> tuple[Shape, Callable[[Array], Array]]:
        axes = axis_numbers(options.get("axis"), len(shape))
        kept = tuple(1 if own in axes else length for own, length in enumerate(shape))
        rest = tuple(length for own, length in enumerate(shape) if own not in axes)
        spread = lambda cotangent: moves.broadcast(cotangent.reshape(kept), shape)  # noqa: E731
        return kept if options.get("keepdims") else rest, spread

    result = _fold(function, x, op, outline, True, **options)
    return result if options.get("out") is not None or result.ndim else element(result)


def scan(function: Function, x: object, op: Operator = operator.add, **options: Any) -> object:
    def outline(shape: Shape) -> tuple[Shape, Callable[[Array], Array]]:
        axis = axis_number(options.get("axis") or 0, len(shape))
        own = {name: options[name] for name in ("axis", "exclusive") if name in options}
        backwards = (*[slice(None)] * axis, slice(None, None, -1))
        return shape, lambda cotangent: function(cotangent[backwards], **own)[backwards]

    return _fold(function, x, op, outline, False, **options)


def _fold(
    function: Function,
    x: object,
    op: Operator,
    outline: Callable[[Shape], tuple[Shape, Callable[[Array], Array]]],
    commutes: bool,
    *,
    initial: object = None,
    out: object = None,
    queue: Queue | None = None,
    **options: Any,
) -> Array:
    job, (source, *given) = begin(queue, ("x", "out"), (x,) if out is None else (x, out))
    dtype = None if options.get("dtype") is None else element_type(options["dtype"])
    dtype = make_fold(op, source.dtype, dtype, given[0].dtype if given else None, commutes).dtype
    (shape, transposed), own = outline(source.shape), queue or blocking_queue(job.device)
    is_sum = any(op is known for known in SUMS)
    if node_of(initial) and not is_sum:
        refuse_initial()
    target = given[0] if given else job.empty(shape, dtype)
    call, start = functools.partial(function, op=op, **options), plain_number(initial)
    trace = trace_for((source, target, initial), [target], queue)
    assert trace is not None
    if is_sum and trace.tracks(source) and dtype == source.dtype:
        operation = Sums(trace.window(target, job.device), trace.window(source, job.device), call, transposed)
        perform = functools.partial(call, source, out=target, initial=start, queue=queue)
        trace.follow(operation, (target, source), (start,), perform, own)
    else:  # On a queue, its scratch is in arrays of ours.
        call(source, out=target, initial=start, queue=own)
    graft(trace, target, initial)
    if queue is None:
        own.wait()
    return cast(Array, target if out is None else out)


def gemm(
    function: Function,
    a: object,
    b: object,
    c: object = None,
    *,
    alpha: object = 1,
    beta: object = 0,
    trans_a: str = "N",
    trans_b: str = "N",
    backend: str | None = None,
    queue: Queue | None = None,
) -> object:
    job, (left, right, *given) = begin(queue, ("a", "b", "c"), (a, b) if c is None else (a, b, c))
    outlines = [(array.shape, array.dtype) for array in (left, right, *given)]
    m, n, _ = sides_of(outlines[0], outlines[1], outlines[2] if given else None, trans_a, trans_b)
    if left.dtype.kind == "c":
        refuse("gemm has a derivative only for real matrices", f"multiply these in a kernel, or {STOP}")
    if not given and (beta != 0 or node_of(beta)):
        function(a, b, beta=1)  # Which explains that this needs a c.
    target = given[0] if given else job.empty((m, n), left.dtype)
    trace = trace_for((left, right, target, alpha, beta), [target], queue)
    assert trace is not None
    options = {"alpha": plain_number(alpha), "beta": plain_number(beta), "backend": backend, "queue": queue}
    arrays = target, left if trans_a == "N" else left.T, right if trans_b == "N" else right.T
    c_part, a_part, b_part = (trace.window(array, job.device) for array in arrays)
    operation = Product(c_part, a_part, b_part, alpha, beta, backend)

    def perform() -> None:
        function(left, right, target, trans_a=trans_a, trans_b=trans_b, **options)

    trace.follow(operation, arrays, (alpha, beta), perform, queue)
    return target if c is None else c


@kernel(checked=False)
def _take_along(out: NumpyArray, x: NumpyArray, order: NumpyArray, axis: Const[int]) -> None:
    own = tuple(global_id(k) for k in range(x.ndim))
    out[own] = x[(*own[:axis], order[own], *own[axis + 1 :])]


def sort(
    function: Function, x: object, axis: int | None = -1, *, out: object = None, queue: Queue | None = None
) -> object:
    """A gather in the order of `argsort`."""
    job, (source, *given) = begin(queue, ("x", "out"), (x,) if out is None else (x, out))
    source = flattened(job, source) if axis is None else source
    along, result = axis_number(0 if axis is None else axis, source.ndim), job.empty(source.shape, source.dtype)
    job.launch(_take_along, source.shape, result, source, sorting.argsort(source, along, queue=queue), along)
    for target in given:
        job.copy(target, result)
    job.finish()
    return result if out is None else out


def argsort(function: Function, x: object, *args: object, **options: object) -> object:
    return function(stopped(x), *args, **options)


flatnonzero = argsort
