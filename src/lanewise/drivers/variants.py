"""What the CUDA and OpenCL drivers share: a kernel's variants, the values of their parameters, and `print`."""

import contextlib
import dataclasses
import functools
import operator
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from lanewise.analysis.speculation import Specialiser
from lanewise.ir import Slot
from lanewise.targets.c import PRINT_WORDS, Geometry, GpuKernel, Limits, generate
from lanewise.targets.call import Call
from lanewise.targets.lock import COMPILING

from .base import Allocator, GpuBackend, Launch, Memory, Place, Revise, Stream

WORD_BYTES = 8


class Variant:
    """A `GpuKernel` that a driver has compiled and loaded."""

    most_threads: int | None = None
    """The largest block that the driver can run it in, if it says."""

    def __init__(self, kernel: GpuKernel) -> None:
        self.kernel = kernel
        roles = [parameter.role for parameter in kernel.parameters]
        self.fault_position = roles.index("fault") if "fault" in roles else None
        self.print_position = roles.index("print") if "print" in roles else None
        self.tables: dict[int, Any] = {}
        """What the driver passes for each table, by its position among the parameters."""

    def values(self, slots: Sequence[Any], places: dict[int, Place]) -> list[Any]:
        """One for each parameter, given each array's place by its address slot. Report buffers are left as 0."""
        derived = self.kernel.derive(slots) if self.kernel.derive else ()
        values = []
        for position, parameter in enumerate(self.kernel.parameters):
            role, index = parameter.role, parameter.index
            if role == "slot":
                values.append(slots[index])
            elif role == "array":
                values.append(self.array_value(places[index]))
            elif role == "offset":
                values.append(places[index][1])
            else:
                values.append(derived[index] if role == "derived" else self.tables.get(position, 0))
        return values

    def reviser(self, kinds: Sequence[Slot], slots: Sequence[Any], values: Sequence[Any]) -> Revise:
        """For the launch that had these slots and values. The result runs at each launch, so it has no loop."""
        accepts, derive, parameters = self.kernel.accepts_scalars, self.kernel.derive, self.kernel.parameters
        slots, values = tuple(slots), tuple(values)
        free = [index for index, kind in enumerate(kinds) if kind.role == "scalar"]
        # Each picks from the old values followed by the new ones.
        places = {("slot", index): place for place, index in enumerate(free)}
        places |= {("derived", p.index): len(free) + p.index for p in parameters if p.role == "derived"}
        new_slots = _replacer([places.get(("slot", index)) for index in range(len(slots))])
        new_values = _replacer([places.get((parameter.role, parameter.index)) for parameter in parameters])
        integers = [place for place, index in enumerate(free) if not kinds[index].type.is_float]
        guarded = operator.itemgetter(*integers) if integers else None  # A guard reads no float.
        accepted = None

        def revise(scalars: tuple[Any, ...]) -> Sequence[Any] | None:
            nonlocal accepted
            if guarded is not None and guarded(scalars) != accepted:
                if not accepts(new_slots(slots + scalars)):
                    return None
                accepted = guarded(scalars)
            if derive is not None:
                scalars = (*scalars, *derive(new_slots(slots + scalars)))
            return new_values(values + scalars)

        return revise

    @abstractmethod
    def array_value(self, place: Place) -> Any: ...

    @abstractmethod
    def launch(self, geometry: Geometry, values: list[Any]) -> Launch: ...

    @abstractmethod
    def assembly(self) -> str: ...


def _replacer(places: Sequence[int | None]) -> Callable[[tuple[Any, ...]], tuple[Any, ...]]:
    """Takes old items and then new ones. Gives the old, but for those that have a place among the new."""
    indexes = [index if place is None else len(places) + place for index, place in enumerate(places)]
    return operator.itemgetter(*indexes) if len(indexes) > 1 else lambda items: tuple(items[i] for i in indexes)


class _Program:
    def __init__(self, call: Call) -> None:
        self.variants: tuple[Variant, ...] = ()
        self.specialiser = Specialiser()
        self.address_slots = [index for index, slot in enumerate(call.kernel.function.slots) if slot.role == "address"]

    def find(self, slots: Sequence[Any]) -> Variant | None:
        for variant in self.variants:
            if variant.kernel.accepts(slots):
                return variant
        return None


class CompilingBackend(GpuBackend):
    """A driver that compiles the C printer's output. Its back end's name is that of its dialect."""

    limits: Limits

    @abstractmethod
    def load(self, kernel: GpuKernel) -> Variant: ...

    def prepare(self, call: Call, places: Sequence[Place]) -> Launch:
        program, variant, slots = self._choose(call, places)
        values = variant.values(slots, dict(zip(program.address_slots, places, strict=True)))
        launch = variant.launch(variant.kernel.geometry(slots), values)
        launch.reviser = functools.partial(variant.reviser, call.kernel.function.slots, slots, values)
        return launch

    def inspect(self, call: Call, places: Sequence[Place]) -> tuple[GpuKernel, str]:
        _, variant, _ = self._choose(call, places)
        return variant.kernel, variant.assembly()

    def _choose(self, call: Call, places: Sequence[Place]) -> tuple[_Program, Variant, Sequence[Any]]:
        typed, key = call.kernel, (self, self.options)
        slots = typed.slots(call, call.arrays, [memory.address + offset for memory, offset in places])
        program: _Program = typed.programs.get(key) or typed.programs.setdefault(key, _Program(call))
        variant = program.find(slots)
        if variant is None:
            with COMPILING:
                variant = program.find(slots)  # Another thread may have been compiling it.
                if variant is None:
                    variant = self._compile(call, program.specialiser.assume(slots))
                    program.variants += (variant,)
        return program, variant, slots

    def _compile(self, call: Call, assumptions: Any) -> Variant:
        function, limits = call.kernel.function, self.limits
        while True:
            variant = self.load(generate(function, assumptions, self.info.backend, limits, self.options))
            _, (x, y, z) = variant.kernel.geometry(assumptions.samples[-1])
            if function.group_size or variant.most_threads is None or x * y * z <= variant.most_threads:
                return variant
            # It needs so many registers that the driver cannot run it in blocks of the usual size.
            limits = dataclasses.replace(limits, max_group_size=variant.most_threads)


@contextlib.contextmanager
def printing(backend: Allocator, stream: Stream, kernel: GpuKernel) -> Iterator[Memory]:
    """A print buffer for the launch in the block. At the end it waits, and prints what the kernel wrote there."""
    buffer = backend.allocate(PRINT_WORDS * WORD_BYTES)
    try:
        stream.fill((buffer, 0), b"\0", WORD_BYTES)
        yield buffer
        count = np.empty(1, np.uint64)
        stream.download(count.view(np.uint8), (buffer, 0))
        words = np.empty(min(1 + int(count[0]), PRINT_WORDS), np.uint64)
        stream.download(words.view(np.uint8), (buffer, 0))
    finally:
        backend.free(buffer)
    print(kernel.printed(words), end="")
