"""The rules for the arguments of a launch, and the translation that their types choose."""

import contextlib
import enum
import functools
import types
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from lanewise.compiling import on_caller
from lanewise.drivers.base import Variant
from lanewise.errors import CompileError, LaunchError
from lanewise.frontend import NeedsLengths, translate
from lanewise.frontend.objects.keys import MutableError, constant_key
from lanewise.frontend.objects.parts import OwnMethod, Taken
from lanewise.frontend.objects.structure import MISSING, NUMBER, Unreadable, parts_of
from lanewise.ir import I64, ArraySpec, ConstSpec, RecordSpec, ScalarSpec, Signature, Spec
from lanewise.ir.elements import is_element, is_number
from lanewise.ir.signature import ObjectSpec, Part
from lanewise.language.tracking import Rules, TrackedNumber, is_tracked
from lanewise.runtime.kernel.annotations import is_true
from lanewise.runtime.kernel.definition import Kernel, Selection
from lanewise.runtime.kernel.parameters import ELEMENT_TYPES, Parameter, described
from lanewise.runtime.memory.view import ELEMENTS, DType, Operand, Uses, View, fields_of, grain_of, is_readonly
from lanewise.targets.call import Axes, TypedKernel

from . import objects
from .sizes import check_divides, group_shape, kinds_of, launch_axes, lengths_of

Adopt = Callable[[object, str], Operand | None]
"""Takes an argument and its name. Gives it as a NumPy array or an `lw.Array`, or None if it is no array."""

_KINDS: tuple[type, ...] = (bool, int, float, complex, *(dtype.type for dtype in ELEMENT_TYPES))
SCALARS = {kind: ScalarSpec(np.dtype(kind), weak=not issubclass(kind, np.generic)) for kind in _KINDS}
_array_spec = functools.cache(ArraySpec)
_CONSTANTS = (types.NoneType, str, np.dtype, Unreadable, enum.Enum, types.ModuleType, range, frozenset)
_MOST_SELECTIONS = 16
_LONGEST_CONSTANT_AXIS = 64


class Argument(NamedTuple):
    parameter: Parameter
    given: object
    converted: object
    spec: Spec


class Binding(NamedTuple):
    """A launch that has passed every rule."""

    kernel: TypedKernel | Variant
    """A Module's function has only the one variant."""
    axes: Axes
    group_size: tuple[int, ...] | None
    multiples: tuple[int, ...] | None
    """What must divide the size."""
    arguments: Sequence[Argument]
    """With the defaults behind those that were given."""
    uses: Uses
    taken: Taken

    @property
    def size(self) -> tuple[int, ...]:
        return lengths_of(self.axes)


def bind(kernel: Kernel, size: object, args: tuple[object, ...], group_size: object, adopt: Adopt) -> Binding:
    """Checks a launch, and translates the kernel for it if need be."""
    axes = launch_axes(size)
    size, group = lengths_of(axes), group_shape(group_size, axes, kernel._options.group_size)
    if kernel._origin.localise is not None:
        args = cast(tuple[object, ...], kernel._origin.localise(args))
    parameters, args = kernel._parameters.match(args)
    names, taken = tuple(parameter.name for parameter in parameters), Taken()

    def read(selection: Selection, explores: bool = False) -> tuple[Signature, _Leaves]:
        leaves = _Leaves(adopt, kernel._origin.localise, taken, selection, explores, kernel._constant_axes)
        specs = tuple(map(leaves.add_argument, parameters, args))
        return Signature(names, specs, len(size), group, *kernel._options[:3], kinds_of(axes)), leaves

    typed, leaves = _with_lengths(kernel, read)
    arguments = leaves.arguments
    if typed.function.group_size is not None:
        check_divides(size, typed.function.group_size)
    uses = [(use.name, array, use.written) for use, array in zip(typed.arrays, leaves.arrays, strict=True)]
    for name, array, written in uses:
        if written and is_readonly(array):
            raise LaunchError(
                f"Argument `{name}` is read-only, and kernel {kernel.__name__} writes to it: pass a writable array."
            )
    return Binding(typed, axes, group, typed.function.group_size, arguments, uses, taken)


def _with_lengths(kernel: Kernel, read: Callable[..., tuple[Signature, "_Leaves"]]) -> tuple[TypedKernel, "_Leaves"]:
    while True:
        tried = kernel._constant_axes
        try:
            return _translation(kernel, read)
        except NeedsLengths as refusal:
            if refusal.axes <= tried:
                raise refusal.error from None
            kernel._constant_axes |= refusal.axes


def _translation(kernel: Kernel, read: Callable[..., tuple[Signature, "_Leaves"]]) -> tuple[TypedKernel, "_Leaves"]:
    for selection in tuple(kernel._selections):
        with contextlib.suppress(LaunchError):  # This launch may not need the part that is refused.
            signature, leaves = read(selection)
            if typed := kernel._known(signature):
                return typed, leaves
    signature, leaves = read(selection := {})
    try:
        if not selection:
            return kernel._typed(signature), leaves
        translate(kernel.__wrapped__, read(selection, explores=True)[0])
    except CompileError:
        if not leaves.stateful:
            raise
        # A callable is a constant where that works, and else an object like any other.
        translate(kernel.__wrapped__, read(selection := {name: [] for name in leaves.stateful}, explores=True)[0])
    signature, leaves = read(selection)
    if selection not in kernel._selections:
        kernel._selections = [selection, *kernel._selections[: _MOST_SELECTIONS - 1]]
    return kernel._typed(signature), leaves


class _Leaves:
    """Collects the arrays in arguments, in the order of `Signature.leaves`."""

    def __init__(
        self,
        adopt: Adopt,
        localise: objects.Localise,
        taken: Taken,
        selection: Selection,
        explores: bool,
        constant_axes: frozenset[tuple[str, int]],
    ) -> None:
        """Objects that `selection` lacks are added to it, and so are the parts that exploring finds."""
        self.adopt, self.localise, self.taken = adopt, localise, taken
        self.selection, self.explores, self.constant_axes = selection, explores, constant_axes
        self.arguments: list[Argument] = []
        self.arrays: list[Operand] = []
        self.stateful: list[str] = []
        """The callables that were taken as constants, and could be objects."""

    def add_argument(self, parameter: Parameter, given: object) -> Spec:
        value, first = parameter.convert(given), len(self.arrays)
        spec = _constant(value, parameter.name) if parameter.is_const else self.add(value, parameter.name)
        if (kind := parameter.annotation) is not Any:
            if not is_true(kind, value, self.arrays[first] if isinstance(spec, ArraySpec) else None):
                raise LaunchError(
                    f"Argument `{parameter.name}` is {described(value)}, and is annotated "
                    f"{kind.__name__ if isinstance(kind, type) else kind}: pass such a value, or change the annotation."
                )
        self.arguments.append(Argument(parameter, given, value, spec))
        return spec

    def add(self, value: object, name: str) -> Spec:
        kind = type(value)
        if type(value) is np.ndarray or isinstance(value, View):
            return self.add_array(value, name)
        if type(value) is int and not I64.min <= value <= I64.max:
            raise LaunchError(
                f"Argument `{name}` is {described(value)}, and a kernel's int lies from -2**63 to 2**63 - 1: "
                "pass an np.uint64 or a float."
            )
        if kind in SCALARS:
            return SCALARS[kind]
        if isinstance(value, TrackedNumber):
            return self.add(value._value, name)
        if (parts := parts_of(value)) is not None:
            titles = (
                name if key == NUMBER else f"{name}[{key}]" if key.isdigit() else f"{name}.{key}" for key in parts
            )
            return RecordSpec(kind, tuple(parts), tuple(map(self.add, parts.values(), titles)))
        if isinstance(value, np.generic) and is_number(value.dtype):
            return ScalarSpec(_element_type(value.dtype, name))
        if isinstance(value, np.generic) and not isinstance(value, str):  # A structured element is a view.
            return self.add_array(np.asarray(value), name)
        if self.localise is None and objects.has_state(value):  # An unpickled kernel may have been given a copy.
            if name == "self" or name in self.selection:
                return self.add_object(value, name)
            self.stateful.append(name)
        if isinstance(value, _CONSTANTS) or callable(value):
            return _constant(value, name)
        if isinstance(value, list | set | slice):
            raise LaunchError(
                f"Argument `{name}` is {described(value)}, which a kernel cannot take: pass a NumPy array or a tuple."
            )
        array = None if objects.is_never_an_array(value) else self.adopt(value, name)
        return self.add_object(value, name) if array is None else self.add(array, name)

    def add_object(self, holder: object, name: str) -> Spec:
        def add_part(part: Part) -> Spec:
            value, title = objects.take_once(self.taken, self.localise, holder, name, part), part.title(name)
            if value is MISSING:
                return ConstSpec(None, MISSING)
            if type(value) is OwnMethod or part.way in ("contains", "keys"):
                return _constant(value, title)
            return (self.add_object if objects.has_state(value) else self.add)(value, title)

        def explore(part: Part) -> Spec:
            parts.extend({part} - set(parts))
            return on_caller(functools.partial(add_part, part))

        parts = self.selection.setdefault(name, [])
        kind = type(holder) if self.localise is None else cast(type, self.localise(type(holder)))
        return ObjectSpec(kind, tuple(parts), tuple(map(add_part, parts)), explore if self.explores else None)

    def add_array(self, array: Operand, name: str) -> ArraySpec:
        dtype = _element_type(array.dtype, name)
        self.arrays.append(array)
        wanted = ((axis, n) for axis, n in enumerate(array.shape) if (name, axis) in self.constant_axes)
        lengths = tuple(pair for pair in wanted if pair[1] <= _LONGEST_CONSTANT_AXIS)
        fields = tuple(self.add_array(field, "") for field in fields_of(array))
        return _array_spec(dtype, array.ndim, lengths, grain_of(array), fields)


def _constant(value: object, name: str) -> ConstSpec:
    if is_tracked(value):
        Rules.load().refuse(f"Argument `{name}` is a constant, and cannot be tracked", "take lw.Const off it")
    try:
        return ConstSpec(constant_key(value), value)
    except MutableError as error:
        part = described(error.args[0])
    raise LaunchError(
        f"Argument `{name}` is a constant, and {part} could change: pass an immutable value, such as a number, "
        "a tuple, a frozen dataclass or a read-only array; or take lw.Const off the parameter."
    )


def _element_type(dtype: DType, name: str) -> DType:
    if not is_element(dtype):
        raise LaunchError(f"Argument `{name}` has dtype {dtype}, which a kernel cannot take: convert it to {ELEMENTS}.")
    return ELEMENT_TYPES.get(dtype, dtype)
