"""Compile-time parameters, and launch sizes."""

import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any, SupportsIndex, TypeAlias, TypeVar, get_args, get_origin, overload

from lanewise.errors import LaunchError

_Value = TypeVar("_Value")

if TYPE_CHECKING:
    Const: TypeAlias = Annotated[_Value, "constant"]
else:

    class Const:
        """Marks a kernel's parameter as a compile-time constant: `radius: lw.Const[int]`."""

        __module__ = "lanewise"

        def __class_getitem__(cls, kind: object) -> object:
            return Annotated[kind, cls]


def is_const_annotation(annotation: object) -> bool:
    """Whether an evaluated annotation is `Const` or `Const[...]`."""
    marks = get_args(annotation)[1:] if get_origin(annotation) is Annotated else (annotation,)
    return any(mark is Const for mark in marks)


@overload
def round_up(size: SupportsIndex, group_size: SupportsIndex) -> int: ...
@overload
def round_up(size: Sequence[SupportsIndex], group_size: Sequence[SupportsIndex]) -> tuple[int, ...]: ...
def round_up(size: Any, group_size: Any) -> int | tuple[int, ...]:
    """The smallest launch size that covers `size` with whole groups. Both are `int`s, or tuples of one length."""
    if isinstance(size, tuple | list) or isinstance(group_size, tuple | list):
        sizes, steps = (tuple(part) if isinstance(part, tuple | list) else (part,) for part in (size, group_size))
        if len(sizes) != len(steps):
            raise LaunchError(f"size={size} and group_size={group_size} must have the same number of dimensions.")
        return tuple(map(round_up, sizes, steps))
    if not all(hasattr(number, "__index__") for number in (size, group_size)) or size < 0 or group_size < 1:
        raise LaunchError(f"size={size!r} must be an integer of 0 or more, and group_size={group_size!r} of 1 or more.")
    step = operator.index(group_size)
    return -(-operator.index(size) // step) * step
