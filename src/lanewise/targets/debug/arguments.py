"""Takes a launch's arguments apart into its scalars and arrays, and builds what the kernel sees from those."""

import enum
import inspect
import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from lanewise.frontend.objects.keys import is_same_constant
from lanewise.frontend.objects.parts import HeldList
from lanewise.frontend.objects.structure import NUMBER, class_member, declared_count, parts_of
from lanewise.ir import ArraySpec, ConstSpec, RecordSpec, ScalarSpec, Spec
from lanewise.ir.signature import ObjectSpec
from lanewise.language.tracking import plain_number
from lanewise.targets.call import ArrayUse, Call

from .arrays import KernelArray, Traces
from .races import Shadow
from .run import Runnable
from .snapshots import snapshot


def leaves_of(call: Call) -> list[object]:
    """One for each of `Signature.leaves`, as it is now."""
    arrays = iter(call.arrays)

    def inside(spec: Spec, value: object) -> Iterator[object]:
        if isinstance(spec, ObjectSpec):
            for part, field in zip(spec.parts, spec.fields, strict=True):
                yield from inside(field, call.taken[id(value), part])
        elif isinstance(spec, RecordSpec):
            for field, inner in zip(spec.fields, (parts_of(value) or {}).values(), strict=True):
                yield from inside(field, inner)
        elif isinstance(spec, ArraySpec):
            yield next(arrays)
            for field in spec.fields:
                yield from inside(field, None)
        elif not isinstance(spec, ConstSpec):
            yield plain_number(value)

    return list(itertools.chain(*map(inside, call.kernel.signature.arguments, call.arguments)))


def watched(leaves: Sequence[object], uses: Sequence[ArrayUse]) -> list[object]:
    """The leaves, as a kernel sees them. Arrays that may overlap a written one share a shadow, and all their traces."""
    arrays = [leaf for leaf in leaves if isinstance(leaf, np.ndarray)]
    written = [array for array, use in zip(arrays, uses, strict=True) if use.written]
    is_watched = [any(np.may_share_memory(array, other) for other in written) for array in arrays]
    pairs = itertools.combinations(itertools.compress(arrays, is_watched), 2)
    shared = {id(array) for pair in pairs if np.may_share_memory(*pair) for array in pair}
    shadow = Shadow()
    traces: Traces = {}
    wrapped = (
        KernelArray(array, use.name, shadow if id(array) in shared else Shadow() if needs_shadow else None, traces)
        for array, use, needs_shadow in zip(arrays, uses, is_watched, strict=True)
    )
    return [next(wrapped) if isinstance(leaf, np.ndarray) else leaf for leaf in leaves]


def rebuilt(spec: Spec, leaves: Iterator[object], runnable: Runnable) -> object:
    """The argument that `spec` describes, from the next of `leaves`."""
    if isinstance(spec, ScalarSpec | ConstSpec):
        return spec.value if isinstance(spec, ConstSpec) else next(leaves)
    array = next(leaves) if isinstance(spec, ArraySpec) else None
    parts = [rebuilt(field, leaves, runnable) for field in spec.fields]
    if isinstance(spec, ArraySpec):  # A structured one makes its own views of its fields.
        return array
    if isinstance(spec, ObjectSpec):
        return snapshot(spec.kind, dict(zip(spec.parts, parts, strict=True)), runnable)
    return _member(spec.kind, parts) if issubclass(spec.kind, enum.Enum) else _record(spec.kind, spec.names, parts)


def _member(kind: type[enum.Enum], parts: list[object]) -> enum.Enum:
    """A combination of flags is not among its class's members."""
    same = (member for member in kind if all(map(is_same_constant, (parts_of(member) or {}).values(), parts)))
    member = next(same, None)
    return kind(parts[0]) if member is None else member


def _record(kind: type, names: tuple[str, ...], parts: list[object]) -> object:
    if kind is HeldList:
        return parts
    count = declared_count(kind, names)
    if names[:1] == (NUMBER,):
        record = class_member(type(parts[0]), "__new__")(kind, parts[0])
    elif issubclass(kind, tuple):
        new = kind.__new__ if inspect.isbuiltin(kind.__new__) else tuple.__new__  # A `torch.Size` has its own.
        record = new(kind, parts[:count])
    else:
        record, count = object.__new__(kind), 0
    for name, part in zip(names[count:], parts[count:], strict=True):
        object.__setattr__(record, name, part)
    return record
