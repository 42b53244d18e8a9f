"""The rule for `jax.vmap`: one launch for the whole batch where the kernel works row by row, else one for each."""

import functools
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp

from lanewise.frameworks.operation import Call

Run = Callable[..., list[jax.Array]]


def batchable(run: Run, call: Call, taken: Sequence[int], given: Sequence[int]) -> Run:
    """`run(call, *arrays)` as a function of the arrays. Those, and its results, are like the leaves at these places."""
    plain, rows = functools.partial(run, call), call.operation.rows
    if not rows.issuperset([*call.operation.results, *given]):
        return plain

    def rule(count: int, are_batched: Sequence[bool], *arrays: jax.Array) -> tuple[list[jax.Array], list[bool]]:
        each = list(zip(arrays, are_batched, (place in rows for place in taken), strict=True))
        lengths = [x.shape[is_batched] for x, is_batched, has_rows in each if has_rows]
        lengths += [shape[0] for shape in call.shapes]
        if set(lengths) == {call.size[0]} and all(has_rows or not is_batched for _, is_batched, has_rows in each):
            size = count * lengths[0], *call.size[1:]
            shapes = [(count * lengths[0], *shape[1:]) for shape in call.shapes]
            joined = [_joined(x, count, is_batched) if has_rows else x for x, is_batched, has_rows in each]
            whole = batchable(run, call._replace(size=size, shapes=shapes), taken, given)(*joined)
            results = [y.reshape(count, lengths[0], *y.shape[1:]) for y in whole]
        else:
            results = jax.vmap(plain, [0 if is_batched else None for is_batched in are_batched])(*arrays)
        return results, [True] * len(results)

    function = jax.custom_batching.custom_vmap(lambda *arrays: plain(*arrays))
    function.def_vmap(rule)
    return function


def _joined(array: jax.Array, count: int, is_batched: bool) -> jax.Array:
    return jax.lax.collapse(array if is_batched else jnp.broadcast_to(array, (count, *array.shape)), 0, 2)
