"""Works out how an operator combines values of one form, and takes the host's values of that form apart."""

import dataclasses
import math
import operator
import types
from collections.abc import Iterator
from dataclasses import dataclass
from typing import cast

import numpy as np

from lanewise.errors import ArgumentTypeError, LaunchError
from lanewise.ir.forms import Group, Leaf, ends_of
from lanewise.runtime.kernel.parameters import described
from lanewise.runtime.memory.layout import DType

from .arguments import scalar
from .folds import Operator, check_callable, extreme, has_nan, make_fold, name_of, no_identity
from .kernels.values import Combiner, Numbers, Part

MOST_NUMBERS = 256
"""In one value. Each is a variable of the kernel."""
_METHODS: dict[object, str] = {
    operator.add: "__add__", operator.mul: "__mul__", operator.and_: "__and__", operator.or_: "__or__",
    operator.xor: "__xor__",
}  # fmt: skip


@dataclass(frozen=True, slots=True)
class Reduction:
    combiner: Combiner
    carried: tuple[Leaf, ...]
    results: tuple[Leaf, ...]
    """The form's leaves, with the types that `op` meets, and with those of the result."""
    identity: Numbers | None

    def start(self, initial: object) -> Numbers | None:
        """The identity counts, as in NumPy: the greatest common divisor of -5 alone is 5, and a sum of -0.0 is 0.0."""
        if initial is None:
            return self.identity
        given = zip(host_leaves(initial, self.combiner.form, "initial"), self.carried, strict=True)
        return tuple(scalar(n, leaf.dtype, "initial") for value, leaf in given for n in _elements(value, leaf.shape))

    def needed(self, start: Numbers | None) -> Numbers:
        if start is None:
            raise no_identity("Reducing an empty array", self.combiner.op)
        return start


def plan_reduction(op: Operator, form: Leaf | Group, dtype: DType | None, out: DType | None) -> Reduction:
    """`dtype` and `out` are as for `lw.reduce`, and say nothing of a tuple or a record."""
    is_builtin, identity = isinstance(op, np.ufunc | types.BuiltinFunctionType), None
    results: tuple[Leaf, ...]
    if isinstance(form, Leaf):
        if form.shape and (op is min or op is max):
            raise LaunchError(f"Python's {name_of(op)} cannot compare arrays: pass np.{name_of(op)}imum.")
        fold = make_fold(op, form.dtype, dtype, out, commutes=True)
        op, results, form = fold.op, (Leaf(fold.dtype, form.shape),), Leaf(fold.accumulator, form.shape)
        identity = None if fold.identity is None else (fold.identity,) * math.prod(form.shape)
    else:
        check_callable(op)
        if is_builtin and op is not min and op is not max and not _is_written(form.kind, _METHODS.get(op, "")):
            raise LaunchError(
                f"op={name_of(op)} cannot combine two values of {form.kind.__name__}: pass min, max or a function of "
                "two such values, or return an array to combine element by element."
            )
        results = cast(tuple[Leaf, ...], tuple(ends_of(form)))
    carried = cast(tuple[Leaf, ...], tuple(ends_of(form)))
    if not 0 < (count := sum(math.prod(leaf.shape) for leaf in carried)) <= MOST_NUMBERS:
        raise LaunchError(
            f"An item returns {count} numbers, and reduce= combines 1 to {MOST_NUMBERS}: store them in an array, and "
            "pass that to lw.reduce with axis=."
        )
    parts = tuple(Part(k, index, leaf.dtype) for k, leaf in enumerate(carried) for index in np.ndindex(leaf.shape))
    is_elementwise = isinstance(form, Leaf) and (is_builtin or not form.shape)
    return Reduction(Combiner(form, parts, op, is_elementwise, _worst(op, form, parts)), carried, results, identity)


def _is_written(kind: type, method: str) -> bool:
    return isinstance(getattr(kind, method, None), types.FunctionType)


def _worst(op: Operator, form: Leaf | Group, parts: tuple[Part, ...]) -> Numbers | None:
    has_own_order = isinstance(form, Group) and (_is_written(form.kind, "__lt__") or _is_written(form.kind, "__gt__"))
    if (op is not min and op is not max) or not has_nan(parts[0].dtype) or has_own_order:
        return None
    return tuple(extreme(part.dtype, is_high=op is min) for part in parts)


def host_leaves(value: object, form: Leaf | Group, name: str) -> Iterator[object]:
    """A tuple may stand for a record."""
    if isinstance(form, Leaf):
        yield value
        return
    if dataclasses.is_dataclass(value) and type(value) is form.kind:
        value = tuple(getattr(value, field) for field in form.names)
    if not isinstance(value, tuple) or len(value) != len(form.parts):
        raise ArgumentTypeError(
            f"{name} has {described(value)} where the items return a {form.kind.__name__} of {len(form.parts)}: "
            f"pass a tuple of {len(form.parts)}."
        )
    for field, part in zip(value, form.parts, strict=True):
        yield from host_leaves(field, cast(Leaf | Group, part), name)


def host_value(leaves: Iterator[object], form: Leaf | Group) -> object:
    if isinstance(form, Leaf):
        return next(leaves)
    fields = tuple(host_value(leaves, cast(Leaf | Group, part)) for part in form.parts)
    return form.kind(**dict(zip(form.names, fields, strict=True))) if form.names else fields


def _elements(value: object, shape: tuple[int, ...]) -> list[object]:
    try:
        return np.broadcast_to(np.asarray(value), shape).ravel().tolist() if shape else [value]
    except ValueError:
        raise LaunchError(f"initial={value!r} does not have the shape of what the items return, {shape}.") from None
