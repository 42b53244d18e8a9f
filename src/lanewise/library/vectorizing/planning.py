"""Turns a call of a vectorized function into a launch. It looks at no array's memory."""

import functools
import inspect
import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, cast

import numpy as np

from lanewise.errors import ArgumentTypeError, CompileError, LaunchError
from lanewise.ir.forms import Form, Group, Leaf, OpenLeaf, ends_of
from lanewise.language.tracking import TrackedNumber
from lanewise.library.forms import fit_form
from lanewise.library.kernels.elements import Mapping, announce_element, map_elements
from lanewise.library.nests import Nest, nest_of, size_of
from lanewise.runtime.device import Device, DeviceChoice
from lanewise.runtime.job import outline_on
from lanewise.runtime.kernel.definition import Kernel
from lanewise.runtime.kernel.wrapping import constant_parameters, wrappers_of
from lanewise.runtime.memory.layout import DType, Shape, dense_strides

from .signatures import Core, Signature, split

_MOST_NAMED_AXES = 16
"""With more, a fault names its element by the place in C order."""


class Sketch(NamedTuple):
    """An array, with strides in any unit. A stride of 0 means that only the first element along that axis is read."""

    dtype: DType
    shape: Shape
    strides: Shape


class Plan(NamedTuple):
    """Launch `kernel` over `size`, with `constants`, the results and the inputs. Reshape each array first.

    In the order "F", an array is given the call's number of axes and transposed, before that.
    """

    kernel: Kernel
    size: Shape
    constants: tuple[Mapping, Shape]
    result_shapes: Sequence[Shape]
    input_shapes: Sequence[Shape | None]


class Spelling:
    """One way to call a function: its number of positional arguments, its keywords, and which of them are arrays."""

    def __init__(self, kernel: Kernel, signature: Signature | None, count: int, keywords: tuple[str, ...]) -> None:
        self._function, self._wrappers = kernel.__wrapped__, wrappers_of(kernel)
        self._signature = signature
        self._parameters = inspect.signature(self._function)
        self.names = _names_of(self._function.__name__, self._parameters, count, keywords)
        constants = constant_parameters(kernel)
        self.are_constants = tuple(name.partition("[")[0] in constants for name in self.names)
        self.cores = functools.cache(self._cores)
        self.mapping = functools.lru_cache(functools.partial(Mapping, self._function, keywords))
        self.asker = self._kernel(announce_element, (), warns=True)
        self._mapper = functools.cache(lambda count: self._kernel(map_elements, _result_names(count), warns=False))

    def _kernel(self, wrapper: Callable[..., None], results: tuple[str, ...], warns: bool) -> Kernel:
        rest = (*((name, False) for name in results), *zip(self.names, self.are_constants, strict=True))
        return self._wrappers.taking(wrapper, rest, warns)

    def _cores(self, are_elements: tuple[bool, ...]) -> tuple[Core, ...]:
        """A signature may speak of every argument, of those that are not passed whole, or of every parameter."""
        if self._signature is None:
            return ((),) * len(self.names)
        order = list(self._parameters.parameters)
        given = sorted(self.names, key=lambda name: order.index(name) if name in order else len(order))
        elements = [name for name in given if are_elements[self.names.index(name)]]
        for names in (given, elements, order):
            if len(names) == len(self._signature.inputs):
                cores = dict(zip(names, self._signature.inputs, strict=True))
                return tuple(cores.get(name, ()) for name in self.names)
        raise ArgumentTypeError(
            f"The signature {self._signature.text} has {len(self._signature.inputs)} inputs, and this call of "
            f"{self._function.__name__} has {len(elements)}: give it one for each array, and () for a number."
        )

    def broadcast(self, values: Sequence[object], arrays: Sequence[Sketch | None]) -> "Call":
        """`arrays` has a sketch of each value that is to be taken apart."""
        cores = self.cores(tuple(a is not None or is_number(v) for v, a in zip(values, arrays, strict=True)))
        lengths: dict[str, int] = {}
        parts = [
            split(() if array is None else array.shape, core, f"Argument `{name}`", lengths)
            for name, array, core in zip(self.names, arrays, cores, strict=True)
        ]
        loops, inner = zip(*parts, strict=True) if parts else ((), ())
        if (shape := common_shape(*loops)) is None:
            shown = ", ".join(f"`{name}` {loop}" for name, loop in zip(self.names, loops, strict=True) if loop)
            raise LaunchError(f"The arguments do not broadcast together: {shown}. Give them axes that match, or are 1.")
        return Call(self, shape, arrays, inner, lengths)

    def results(self, call: "Call", values: Sequence[object], device: DeviceChoice) -> tuple[Leaf | Group, Device]:
        """What the function returns for one element; and `device`, or if that is None, where the call would run."""
        mapping = self.mapping(tuple(None if array is None else () for array in call.arrays))
        samples = (
            value if array is None else _sample(array.dtype, core)
            for value, array, core in zip(values, call.arrays, call.cores, strict=True)
        )
        found = outline_on(None, device, self.asker, 1, (mapping, *samples), None)
        return self._checked(found.form, call), found.device

    def declared(self, call: "Call", form: Form) -> Leaf | Group | None:
        """The form with the lengths that the signature gives it; None if that leaves any open."""
        parts, signature = list(form.parts if isinstance(form, Group) else (form,)), self._signature
        if signature is not None and signature.settles_results:
            for place, (part, core) in enumerate(zip(parts, signature.results, strict=False)):
                if isinstance(part, OpenLeaf) and len(part.shape) == len(core):
                    parts[place] = Leaf(part.dtype, tuple(int(n) if n.isdecimal() else call.lengths[n] for n in core))
        form = form._replace(parts=tuple(parts)) if isinstance(form, Group) else parts[0]
        return (
            None
            if OpenLeaf in map(type, ends_of(form))
            else self._checked(form, call._replace(lengths={**call.lengths}))
        )

    def _checked(self, form: Form, call: "Call") -> Leaf | Group:
        if type(form) is not Leaf or form.shape or self._signature is not None:
            form = fit_form(form, self._function, "lw.vectorize gives")
            self._check_form(form, call.lengths)
        return form

    def _check_form(self, form: Leaf | Group, lengths: dict[str, int]) -> None:
        name, leaves, signature = self._function.__name__, leaves_of(form), self._signature
        is_flat = isinstance(form, Leaf) or (issubclass(form.kind, tuple) and all(type(p) is Leaf for p in form.parts))
        if not is_flat or not leaves:
            raise CompileError(f"{name} must return a number, an array or one tuple of them: flatten what it returns.")
        if signature is not None and len(leaves) != len(signature.results):
            raise LaunchError(
                f"{name} returns {len(leaves)} value{'s' * (len(leaves) > 1)}, and the signature {signature.text} has "
                f"{len(signature.results)}: make them agree."
            )
        for leaf, core in zip(leaves, signature.results if signature else ((),) * len(leaves), strict=True):
            if len(leaf.shape) != len(core):
                raise LaunchError(
                    f"{name} returns a value of shape {leaf.shape} where {len(core)} core dimensions are declared: "
                    'give lw.vectorize a signature= that names each, as in "(n)->(n)".'
                )
            split(leaf.shape, core, f"What {name} returns", lengths)

    def plan(self, call: "Call", leaves: Sequence[Leaf], outs: Sequence[Shape] = (), order: str = "C") -> Plan:
        """`outs` has the strides of the results, unless they are dense. The call must have elements."""
        shape, step = call.shape, 1 if order == "C" else -1
        strides = [a and _spread(a, len(core), len(shape)) for a, core in zip(call.arrays, call.cores, strict=True)]
        moving = [*(each for each in strides if each is not None), dense_strides(shape, 1, order), *outs]
        nest = nest_of(shape[::step], *(each[: len(shape)][::step] for each in moving))
        return self.plan_over(nest, call, leaves, order)

    def plan_over(self, nest: Nest, call: "Call", leaves: Sequence[Leaf], order: str = "C") -> Plan:
        """The nest's first arrays are the call's."""
        shape, counter = call.shape, itertools.count()
        places = [None if array is None else next(counter) for array in call.arrays]
        inputs = tuple(None if place is None else nest.axes[place] for place in places)
        return Plan(
            self._mapper(len(leaves)),
            size_of(nest.lengths),
            (
                self.mapping(inputs, tuple(leaf.dtype for leaf in leaves), len(nest.lengths), order),
                shape if len(shape) <= _MOST_NAMED_AXES else (math.prod(shape),),
            ),
            [nest.lengths + leaf.shape for leaf in leaves],
            [None if k is None else nest.shape_of(k) + core for k, core in zip(places, call.cores, strict=True)],
        )


class Call(NamedTuple):
    spelling: Spelling
    shape: Shape
    """To which the inputs broadcast."""
    arrays: Sequence[Sketch | None]
    cores: Sequence[Shape]
    lengths: dict[str, int]
    """Of the core dimensions."""


def is_number(value: object) -> bool:
    return isinstance(value, int | float | complex | np.generic | TrackedNumber) and not isinstance(value, str)


def leaves_of(form: Leaf | Group) -> tuple[Leaf, ...]:
    return (form,) if isinstance(form, Leaf) else cast(tuple[Leaf, ...], form.parts)


def _result_names(count: int) -> tuple[str, ...]:
    return tuple(f"result {k}" for k in range(count))


def common_shape(*shapes: Shape) -> Shape | None:
    """None if they do not broadcast. It only compares lengths, which a framework's may be symbols."""
    common: Shape = ()
    for shape in shapes:
        longer, shorter = (shape, common) if len(shape) > len(common) else (common, shape)
        pairs = list(zip(longer, (1,) * (len(longer) - len(shorter)) + shorter, strict=True))
        if any(a != b and a != 1 and b != 1 for a, b in pairs):
            return None
        common = tuple(b if a == 1 else a for a, b in pairs)
    return common


def _spread(array: Sketch, core: int, ndim: int) -> Shape:
    """Its strides along the call's axes."""
    count = len(array.shape) - core
    own = zip(array.shape[:count], array.strides, strict=False)
    return (0,) * (ndim - count) + tuple(0 if length == 1 else stride for length, stride in own)


def _names_of(title: str, signature: inspect.Signature, count: int, keywords: tuple[str, ...]) -> tuple[str, ...]:
    try:
        signature.bind(*range(count), **dict.fromkeys(keywords))
    except TypeError as error:
        raise ArgumentTypeError(f"{title}{signature} does not take these arguments ({error}).") from None
    names: list[str] = []
    for name, parameter in signature.parameters.items():
        names += [f"{name}[{k}]" for k in range(count)] if parameter.kind is parameter.VAR_POSITIONAL else [name]
    return (*names[:count], *keywords)


@functools.lru_cache
def _sample(dtype: DType, core: Shape) -> object:
    return np.broadcast_to(np.zeros((), dtype), (1, *core))
