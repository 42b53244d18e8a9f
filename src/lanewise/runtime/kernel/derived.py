"""The kernels that repeat a launch, or take its derivatives.

They are *flat*: their arguments are the launch's leaves, in the order of `Signature.leaves`, by whose places all goes
here. Constants, records and objects stay as they were when the launch was translated.

A *shadow* holds a leaf's derivative. An array's has its dtype, shape and strides, and two overlap as their arrays do.
Backward, it has the cotangent of what the array holds after the launch, and is left with that of what it held before;
forward, the tangent before and then after. A scalar's is its tangent forward, and backward an array of the launch's
shape, to which each item adds its part.
"""

import dataclasses
import functools
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any, Literal, TypeVar

from lanewise.compiling import compile_work
from lanewise.frontend import Trap
from lanewise.ir import ArraySpec, Buffer, Function, Signature
from lanewise.ir.refusals import gradient_error
from lanewise.targets.call import Axes, Derived, TypedKernel
from lanewise.transforms.autodiff.launches.gather import Gather, margins
from lanewise.transforms.autodiff.launches.marking import (
    Backward,
    Forward,
    Marker,
    with_signature,
    without_prints,
)
from lanewise.transforms.autodiff.launches.plan import Plan

from .definition import Kernel, Options, Origin
from .parameters import Parameter, Parameters

Places = tuple[int, ...]
Role = Literal["again", "forward", "gather", "backward"]
_Made = TypeVar("_Made")


class _FlatParameters(Parameters):
    def __init__(self, kernel: Kernel, names: Sequence[str]) -> None:
        self._kernel_name, self._function, self._rest, self._inner = kernel.__name__, _no_defaults, None, None  # type: ignore[assignment]
        self._named = tuple(Parameter(name, Any, False, None) for name in names)


def _no_defaults() -> None: ...


class DerivedKernel(Kernel):
    def __init__(
        self,
        derived: Derived,
        make: Callable[[Signature], Function],
        reads: Collection[str],
        writes: Collection[str],
    ) -> None:
        """`reads` and `writes` name arguments, since the function does not show them until a pass has run."""
        original, signature = derived.of, derived.of.signature
        options = Options(signature.checked, signature.fast_math, signature.sub_group_size)
        super().__init__(Origin(original.python_function, {}), options)  # type: ignore[arg-type]
        self._derived, self._make, self._reads, self._writes = derived, make, reads, writes
        names = [name for name, _ in signature.leaves()]
        self._parameters = _FlatParameters(self, names + [_shadow_name(names[place]) for place in derived.shadowed])

    def _stand_in(self) -> Kernel:
        return self

    def _offer(self, is_first: bool, has_warned: bool) -> None:
        pass

    @compile_work
    def _translate(self, signature: Signature) -> tuple[TypedKernel, tuple[Trap, ...]]:
        _refuse_odd_layouts(self._derived.of)
        typed = TypedKernel(self.__wrapped__, self._make(signature), derived=self._derived)
        if self._derived.role == "again" and typed.prints == self._derived.of.prints:
            typed.programs = self._derived.of.programs  # The code is the same.
        uses = ((use, use.name in self._reads, use.name in self._writes) for use in typed.arrays)
        typed.arrays = tuple(dataclasses.replace(use, read=read, written=written) for use, read, written in uses)
        return self._translations.setdefault(signature, typed), ()


def _refuse_odd_layouts(typed: TypedKernel) -> None:
    """These kernels may run on copies, which keep neither a misalignment nor the bond between fields."""
    for name, spec in typed.signature.leaves():
        if isinstance(spec, ArraySpec) and (spec.fields or spec.grain):
            kind, remedy = ("a structured", "a .copy() of each field") if spec.fields else ("an unaligned", "a .copy()")
            problem = f"Argument `{name}` is {kind} array, and a launch that takes one cannot be differentiated"
            raise gradient_error(f"{problem}: pass {remedy}.", typed.function.site)


def _shadow_name(name: str) -> str:
    return f"shadow of {name}"


def _kept(typed: TypedKernel, key: Hashable, make: Callable[[], _Made]) -> _Made:
    found: _Made = typed.programs.get(key) or typed.programs.setdefault(key, make())
    return found


def frozen(typed: TypedKernel, prints: bool = True) -> Kernel:
    """The launch itself."""

    def make(signature: Signature) -> Function:
        return with_signature(typed.function if prints else without_prints(typed.function), signature, "")

    def kernel() -> Kernel:
        reads, writes = ({use.name for use in typed.arrays if getattr(use, way)} for way in ("read", "written"))
        return DerivedKernel(Derived(typed, "again", (), (), prints), make, reads, writes)

    return _kept(typed, ("again", prints), kernel)


def derivatives_of(
    typed: TypedKernel, tracked: Places, overlaps: tuple[Places, ...] = (), interpreted: bool = False
) -> "Derivatives":
    """`overlaps` are the groups of arrays that may share memory: the kernels rely on it that no others do."""
    key = "derivatives", tracked, overlaps, interpreted
    return typed.programs.get(key) or _kept(typed, key, lambda: _derive(typed, tracked, overlaps, interpreted))


@compile_work
def _derive(typed: TypedKernel, tracked: Places, overlaps: tuple[Places, ...], interpreted: bool) -> "Derivatives":
    return Derivatives(typed, tracked, Plan(typed.function, tracked, overlaps), interpreted)


class Derivatives:
    def __init__(self, typed: TypedKernel, tracked: Places, plan: Plan, interpreted: bool) -> None:
        self._typed, self._tracked, self._plan = typed, tracked, plan
        self.shadowed: Places = tuple(sorted([*plan.shadowed, *plan.scalars]))
        """The leaves whose shadows follow all the leaves as arguments."""
        self.results = self._places(plan.written.intersection(plan.shadowed.values()))
        """Those of them that the launch writes."""
        self._used, self._written = self._places(typed.function.buffers()), self._places(plan.written)
        self.reads = self._used if interpreted else self._places(plan.reads)
        """The arrays whose contents from before the launch the backward pass needs. It touches no others."""
        self.spoils = self._written if interpreted else self._places(plan.spoils)
        """Those of them that it writes too."""
        spared = () if interpreted else self._places(plan.spared)
        self.consumes = tuple(place for place in self.shadowed if place not in spared)
        """The leaves whose shadows it may write."""
        self.owners = {} if interpreted else plan.owners
        """The arrays that are only read, each element by one item, with their axis for each of the launch's."""
        self._backwards: dict[Places, Kernel] = {}
        self._margins = [] if interpreted else margins(plan)
        self._is_all_gathered = bool(self._margins) and plan.is_all_gathered

    def _places(self, buffers: Collection[Buffer]) -> Places:
        return tuple(place for place, buffer in self._plan.buffers.items() if buffer in buffers)

    @functools.cached_property
    def forward(self) -> Kernel:
        """It does the launch, and its tangents."""
        self._plan.refuse_forward()
        return self._kernel("forward", Forward, self._used, self._written, self.results)

    def backward(self, size: object, blank: Places = ()) -> list[tuple[Kernel, object]]:
        """The launches to make, each with its size. They first zero the shadows of the `blank` among `owners`."""
        if blank not in self._backwards:
            marker = functools.partial(Backward, blank=blank)
            self._backwards[blank] = self._kernel("backward", marker, self.reads, self.spoils, self.consumes)
        own = [(self._backwards[blank], size)]
        if not self._margins:
            return own
        axes: Axes = size if isinstance(size, tuple | list) else (size,)  # type: ignore[assignment]
        larger = tuple(map(_widened, axes, self._margins))
        return [(self._gather, larger if axes is size else larger[0])] + own * (not self._is_all_gathered)

    @functools.cached_property
    def _gather(self) -> Kernel:
        gathered = self._places({load.buffer for load in self._plan.stencils})
        return self._kernel("gather", Gather, self.reads, (), gathered)

    def _kernel(
        self, role: Role, marker: Callable[[Plan, Signature], Marker], reads: Places, writes: Places, changes: Places
    ) -> Kernel:
        """`changes` are the leaves whose shadows it writes."""
        plan, derived = self._plan, Derived(self._typed, role, self._tracked, self.shadowed, role == "forward")

        def names(own: Places, shadowed: Places) -> set[str]:
            return {plan.leaves[place][0] for place in own} | {_shadow_name(plan.leaves[p][0]) for p in shadowed}

        return DerivedKernel(
            derived,
            lambda signature: marker(plan, signature).run(),
            names(reads, self.shadowed),
            names(writes, changes),
        )


def _widened(axis: int | range, offsets: range) -> int | range:
    extra = (len(offsets) - 1) * bool(axis)
    return range(axis.start, axis.stop + extra) if isinstance(axis, range) else axis + extra
