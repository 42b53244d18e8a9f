"""Which values all the active items of a group or sub-group agree on."""

from lanewise.ir import Function, Value

from .shapes import Neighbours, Shapes, run_strides


def varying_values(function: Function, scope: int | None = None) -> set[Value]:
    """The values that may differ within the group, or within a run of `scope` linear ids.

    In a kernel without groups, these are the values that may differ between any two items of the launch.
    """
    id_stride = run_strides(function.group_size, scope) if function.group_size else lambda op: None
    shapes = Shapes(function, Neighbours(id_stride, scope))
    return {value for value, stride in shapes.strides.items() if stride != 0}
