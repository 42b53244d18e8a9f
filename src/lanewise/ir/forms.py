"""The form of a value that a function returns: its tuples and records, and the type and shape of what they hold."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from .evaluation import fold
from .nodes import Const, Op, Value, const
from .types import Number


class Leaf(NamedTuple):
    """A number, or an array."""

    dtype: np.dtype[np.generic]
    shape: tuple[int, ...] = ()


class OpenLeaf(NamedTuple):
    """An array whose lengths each launch settles."""

    dtype: np.dtype[np.generic]
    shape: tuple[Value, ...]


class Group(NamedTuple):
    """A tuple or a record."""

    kind: type
    names: tuple[str, ...]
    """Empty for a tuple, which goes by places."""
    parts: tuple["Form", ...]


class Unfit(NamedTuple):
    """Something that no array can hold."""

    description: str


Form = Leaf | OpenLeaf | Group | Unfit


def ends_of(form: Form) -> Iterator[Leaf | OpenLeaf | Unfit]:
    """Depth first."""
    if isinstance(form, Group):
        for part in form.parts:
            yield from ends_of(part)
    else:
        yield form


def settled(form: Form, slots: Sequence[Number]) -> Form:
    """With the lengths that the first item of a launch would find, as far as they can be told without running it."""
    if isinstance(form, Group):
        return form._replace(parts=tuple(settled(part, slots) for part in form.parts))
    if not isinstance(form, OpenLeaf):
        return form
    lengths = [_likely(length, slots, {}) for length in form.shape]
    if None in lengths:
        return Unfit("an array whose length depends on the data")
    return Leaf(form.dtype, tuple(max(int(length.value), 0) for length in lengths if length is not None))


def _likely(value: Value, slots: Sequence[Number], seen: dict[Value, Value]) -> Const | None:
    """Where paths join, the first that says. `seen` has the values that loops' parameters start from."""
    op = value.op
    if op is None:
        return value if isinstance(value, Const) else _likely(seen[value], slots, seen) if value in seen else None
    if op.code in ("slot", "global_id", "group_id", "local_id", "local_index"):
        return const(value.type, slots[op.slot] if op.code == "slot" else 0)
    if op.is_pure and not op.blocks:
        known = [_likely(arg, slots, seen) for arg in op.args]
        if None not in known:
            return fold(op.code, [each for each in known if each is not None], value.type)
    found = (_likely(source, slots, seen) for source in _sources(op, op.results.index(value), seen))
    return next(filter(None, found), None)


def _sources(op: Op, place: int, seen: dict[Value, Value]) -> list[Value]:
    if op.code == "loop":
        seen.update(zip(op.blocks[0].params, op.args, strict=True))
        return [inner.args[1 + place] for inner in op.blocks[0].ops if inner.code == "break_if"]
    return [block.yields[place] for block in op.blocks] if op.code == "if" else op.args[1:] * (op.code == "select")
