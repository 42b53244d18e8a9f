"""Finds the operation that a call of `lw.apply` means. Binding has the rules; a call like an earlier one skips it."""

import functools
from collections.abc import Callable, Hashable
from typing import Any, TypeVar, cast

from lanewise.errors import LaunchError
from lanewise.frontend.objects.keys import is_same_constant
from lanewise.ir import ArraySpec, ConstSpec, ScalarSpec, Spec
from lanewise.ir.signature import ObjectSpec
from lanewise.runtime.binding.arguments import Binding, bind
from lanewise.runtime.binding.sizes import kinds_of
from lanewise.runtime.kernel.annotations import names_values
from lanewise.runtime.kernel.definition import Kernel
from lanewise.runtime.kernel.parameters import described
from lanewise.targets.call import Axes, TypedKernel

from .leaves import Fetch, form_of, is_array, places_in
from .numbers import taking_numbers
from .operation import Call, Operation, Role, stand_in
from .outputs import AnyArray, Out, numpy_type
from .symbols import SYMBOLS, constant_for, example_for

_Arguments = tuple[object, ...]
_Kind = TypeVar("_Kind", bound="_Reading")

_STAND_IN_AXES = {"length": 0, "range": range(0), "stepped": range(0, 0, 2)}
_MOST_READINGS = 16


def read_call(kernel: Kernel, size: Axes, args: _Arguments, group_size: object) -> tuple[Call, list[AnyArray]]:
    """The call, and its input arrays."""
    reading, args = _recognise(kernel, size, args, group_size, _CallReading)
    shapes, numbers = [fetch(args).shape for fetch in reading.zeros], [fetch(args) for fetch in reading.numbers]
    return Call(reading.operation, size, shapes, numbers), [fetch(args) for fetch in reading.inputs]


def translation_for(kernel: Kernel, args: _Arguments) -> TypedKernel:
    """For one item. An `Out` may stand for any array."""
    return _recognise(kernel, (1,), args, None, _Reading)[0].typed


def _recognise(
    kernel: Kernel, size: Axes, args: _Arguments, group_size: object, kind: type[_Kind]
) -> tuple[_Kind, _Arguments]:
    kernel = kernel._stand_in()
    parameters, args = kernel._parameters.match(args)
    known: dict[Hashable, list[_Kind]] = kernel.__dict__.setdefault("_readings", {})
    forms = [None if parameter.is_const else form_of(value) for parameter, value in zip(parameters, args, strict=True)]
    key = kind, len(size), kinds_of(size), repr(group_size), *forms
    for reading in known.get(key, ()):
        if reading.holds(args):
            return reading, args
    kernel = taking_numbers(kernel, parameters, args)
    reading = kind(kernel, _bind(kernel, size, args, group_size), args)
    if reading.may_repeat:
        known[key] = [reading, *known.get(key, [])[: _MOST_READINGS - 1]]
    return reading, args


def _bind(kernel: Kernel, size: Axes, args: _Arguments, group_size: object) -> Binding:
    """With stand-ins for the size, the arrays and the symbols, since a trace knows little more than their types."""

    def outline(value: Any, name: str) -> Any:
        if type(value) in SYMBOLS:
            return example_for(value)
        if type(value) is not Out and not is_array(value):
            return None
        shape = [int(n) if (name, axis) in kernel._constant_axes else 1 for axis, n in enumerate(value.shape)]
        return stand_in(tuple(shape), numpy_type(value.dtype, name))

    least = tuple(_STAND_IN_AXES[kind] for kind in kinds_of(size) or ("length",) * len(size))
    plain = tuple(
        constant_for(value) if parameter.is_const else example_for(value)
        for parameter, value in zip(*kernel._parameters.match(args), strict=True)
    )
    return bind(kernel, least, plain, constant_for(group_size), outline)


class _Reading:
    """A translation, and what must hold of the arguments that it suits, beside their forms."""

    def __init__(self, kernel: Kernel, binding: Binding, args: _Arguments) -> None:
        self.typed = cast(TypedKernel, binding.kernel)
        places = list(places_in(self.typed.signature.arguments))
        self._leaves = [place for place in places if isinstance(place[1], ScalarSpec | ArraySpec)]
        self._tests = [(fetch, test) for fetch, spec, holder in places for test in _tests(fetch(args), spec, holder)]
        has_symbols = any(type(fetch(args)) in SYMBOLS for fetch, _, _ in self._leaves)
        annotations = [each.parameter.annotation for each in binding.arguments if not isinstance(each.spec, ArraySpec)]
        self.may_repeat = not has_symbols and not any(map(names_values, annotations))

    def holds(self, args: _Arguments) -> bool:
        try:
            for fetch, test in self._tests:
                if not test(fetch(args)):
                    return False
        except Exception:  # Binding meets it again, and explains it.
            return False
        return self.typed.is_current()


class _CallReading(_Reading):
    """Where an operation finds its values among the arguments."""

    def __init__(self, kernel: Kernel, binding: Binding, args: _Arguments) -> None:
        super().__init__(kernel, binding, args)
        self.operation = operation = _operation(kernel, self.typed, leaves := self._leaves, args)
        self.zeros = [leaves[at][0] for at in operation.zeros]
        self.inputs = [_input(leaves[at][0], operation.roles[at]) for at in operation.inputs]
        self.numbers = [_number(leaves[at][0], operation.names[at], binding) for at in operation.numbers]


def _tests(value: object, spec: Spec, holder: Spec | None) -> list[Callable[[Any], bool]]:
    if isinstance(spec, ConstSpec):
        return [functools.partial(is_same_constant, spec.value)]
    form, lengths = form_of(value), spec.lengths if isinstance(spec, ArraySpec) else ()
    tests: list[Callable[[Any], bool]] = [lambda new: form_of(new) == form] * isinstance(holder, ObjectSpec)
    return tests + [lambda new: all(new.shape[axis] == n for axis, n in lengths)] * bool(lengths)


def _input(fetch: Fetch, role: Role) -> Fetch:
    return fetch if role is Role.INPUT else lambda args: fetch(args).source


def _number(fetch: Fetch, name: str, binding: Binding) -> Fetch:
    for parameter, *_ in binding.arguments:
        if parameter.name == name and parameter.converts_to is not None:
            convert = parameter.convert
            break
    else:
        return fetch
    return lambda args: value if type(value := fetch(args)) in SYMBOLS else convert(value)


def _operation(
    kernel: Kernel, typed: TypedKernel, leaves: list[tuple[Fetch, Any, Spec | None]], args: _Arguments
) -> Operation:
    uses, roles = iter(typed.arrays), []
    for fetch, spec, holder in leaves:
        value, use = fetch(args), next(uses) if isinstance(spec, ArraySpec) else None
        if use is None:
            roles.append(Role.NUMBER)
        elif type(value) is Out:
            if holder is not None:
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
    key = Operation, *roles
    return cast(Operation, typed.programs.get(key) or typed.programs.setdefault(key, Operation(typed, tuple(roles))))
