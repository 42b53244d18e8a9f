"""Finds the operation that a call of `lw.apply` means. Binding has the rules; a call like an earlier one skips it."""

from collections.abc import Sequence
from typing import cast

from lanewise.errors import LaunchError
from lanewise.ir import ArraySpec, Spec
from lanewise.runtime.binding.adoption import adopt
from lanewise.runtime.binding.arguments import Binding, bind
from lanewise.runtime.binding.sizes import kinds_of
from lanewise.runtime.binding.work import Inputs
from lanewise.runtime.kernel.definition import Kernel
from lanewise.runtime.kernel.launchable import Launchable
from lanewise.runtime.kernel.parameters import described
from lanewise.runtime.memory.view import Operand
from lanewise.targets.call import Axes, TypedKernel

from .leaves import GivenLeaf, is_array, leaves_in
from .numbers import taking_numbers
from .operation import Call, Operation, Role, stand_in
from .outputs import AnyArray, Out, numpy_type
from .symbols import SYMBOLS, constant_for, example_for, symbolic_axes

_Arguments = tuple[object, ...]
Reading = tuple[Call, Sequence[AnyArray]]
"""A call, and its input arrays."""

_STAND_IN_AXES = {"length": 0, "range": range(0), "stepped": range(0, 0, 2)}


def read_call(kernel: Kernel, size: object, args: _Arguments, group_size: object) -> Reading:
    known = kernel._applications
    found = known and known._follow(size, args, group_size, None, None)
    return found or _read(kernel, Inputs(size, args, group_size, None, None))  # type: ignore[return-value]


def known_call(kernel: Kernel, size: object, args: _Arguments, group_size: object) -> Reading | None:
    known = kernel._applications
    return known and known._follow(size, args, group_size, None, None) or None  # type: ignore[return-value]


def _read(kernel: Kernel, inputs: Inputs) -> Reading:
    if (other := kernel._stand_in()) is not kernel and (known := known_call(other, *inputs[:3])):
        return known
    size, (parameters, args) = symbolic_axes(inputs.size), other._parameters.match(inputs.args)
    binding = bind_outlines(taking_numbers(other, parameters, args), size, args, inputs.group_size)
    typed = cast(TypedKernel, binding.kernel)
    leaves = list(leaves_in(typed.signature.arguments, args))
    operation, values = _operation(other, typed, leaves), [leaf.value for leaf in leaves]
    is_plain = all(example_for(part) is part for part in (size, inputs.group_size, args))
    if is_plain and all(_can_describe(value, spec) for value, spec, _ in leaves):
        _remember(other, inputs, binding._replace(axes=size), operation)
    shapes = [values[at].shape for at in operation.zeros]
    numbers = [_number(values[at], operation.names[at], binding) for at in operation.numbers]
    arrays = [values[at].source if at in operation.copies else values[at] for at in operation.inputs]
    return Call(operation, size, shapes, numbers), arrays


def _can_describe(value: object, spec: Spec) -> bool:
    if not isinstance(spec, ArraySpec):
        return type(value) not in SYMBOLS
    return not spec.fields and (type(value) is Out or is_array(value))


def _remember(kernel: Kernel, inputs: Inputs, binding: Binding, operation: Operation) -> None:
    from lanewise.drivers.host.launcher import follower

    from .description import CallDescriber  # They need LLVM, which `import lanewise` does not load.

    kernel._applications = known = kernel._applications or Launchable()
    known._remember(CallDescriber(kernel, inputs, binding).call(operation), follower)


def bind_outlines(kernel: Kernel, size: Axes, args: _Arguments, group_size: object) -> Binding:
    """With stand-ins for the size, the arrays and the symbols, since a trace knows little more than their types.

    An `Out` may stand for any array.
    """

    def outline(value: AnyArray, name: str) -> Operand | None:
        if type(value) in SYMBOLS:
            return cast(Operand, example_for(value))  # Binding takes a number in its place.
        if type(value) is not Out and not is_array(value):
            return adopt(None, None, value, name)
        shape = [int(n) if (name, axis) in kernel._constant_axes else 1 for axis, n in enumerate(value.shape)]
        return stand_in(tuple(shape), numpy_type(value.dtype, name))

    least = tuple(_STAND_IN_AXES[kind] for kind in kinds_of(size) or ("length",) * len(size))
    plain = tuple(
        constant_for(value) if parameter.is_const else example_for(value)
        for parameter, value in zip(*kernel._parameters.match(args), strict=True)
    )
    return bind(kernel, least, plain, constant_for(group_size), outline)


def _number(value: object, name: str, binding: Binding) -> object:
    """As its parameter's annotation converts it."""
    converted = (argument.converted for argument in binding.arguments if argument.parameter.name == name)
    return value if type(value) in SYMBOLS else next(converted, value)


def _operation(kernel: Kernel, typed: TypedKernel, leaves: list[GivenLeaf]) -> Operation:
    uses, roles = iter(typed.arrays), []
    for value, spec, is_nested in leaves:
        use = next(uses) if isinstance(spec, ArraySpec) else None
        if use is None:
            roles.append(Role.NUMBER)
        elif type(value) is Out:
            if is_nested:
                raise LaunchError(f"`{use.name}` is an lw.out inside an argument; pass it as an argument of its own.")
            roles.append(Role.ZEROS if value.source is None else Role.COPY)
        elif use.written:
            raise LaunchError(
                f"Kernel {kernel.__name__} writes to `{use.name}`, which is {described(value)}, and lw.apply changes "
                f"no input; pass lw.out({use.name}) as an argument, and take the result."
            )
        else:
            roles.append(Role.INPUT)
    if not {Role.COPY, Role.ZEROS} & set(roles):
        raise LaunchError(
            f"lw.apply of kernel {kernel.__name__} would give nothing; pass lw.out(array) or lw.out(shape, dtype) for "
            "each argument that it writes."
        )
    if not {Role.INPUT, Role.COPY} & set(roles):
        raise LaunchError(
            f"lw.apply of kernel {kernel.__name__} has no input array to tell the library and the device; make an "
            "array of zeros, and pass lw.out(array)."
        )
    return typed.kept((Operation, *roles), lambda: Operation(typed, tuple(roles)))
