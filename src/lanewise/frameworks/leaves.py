"""Finds the arrays and numbers in a launch's arguments, wherever they lie in records and objects."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from lanewise.frontend.objects.parts import read_part
from lanewise.frontend.objects.structure import parts_of
from lanewise.ir import ArraySpec, ConstSpec, RecordSpec, ScalarSpec, Spec
from lanewise.ir.signature import ObjectSpec

from .outputs import AnyArray


class GivenLeaf(NamedTuple):
    value: AnyArray
    """For a field, its structured array."""
    spec: ScalarSpec | ArraySpec
    is_nested: bool


def leaves_in(specs: Iterable[Spec], values: Iterable[object], is_nested: bool = False) -> Iterator[GivenLeaf]:
    """In the order of `Signature.leaves`."""
    for spec, value in zip(specs, values, strict=True):
        if isinstance(spec, ObjectSpec):
            for part, inner in zip(spec.parts, spec.fields, strict=True):
                if not isinstance(inner, ConstSpec):
                    yield from leaves_in([inner], [read_part(value, part)], True)
        elif isinstance(spec, RecordSpec):
            yield from leaves_in(spec.fields, (parts_of(value) or {}).values(), True)
        elif not isinstance(spec, ConstSpec):
            yield GivenLeaf(value, spec, is_nested)
            if isinstance(spec, ArraySpec):
                yield from leaves_in(spec.fields, [value] * len(spec.fields), is_nested)


def is_array(value: object) -> bool:
    """Whether it is an array of one of the libraries, or stands for one in a trace."""
    return hasattr(type(value), "__dlpack__")
