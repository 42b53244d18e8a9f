"""Describes a launch that has been bound, so that native code can check and fill in every launch like it.

A description has no rule of its own: it accepts only what binding would, with the same translation. When none matches,
the launch is bound again, which explains a mistake or gives one more.
"""

import enum
import functools
import operator
import sys
from collections.abc import Hashable, Sequence
from typing import NamedTuple, cast

import numpy as np

from lanewise.drivers.base import Variant
from lanewise.drivers.host.launcher import Description, Steps
from lanewise.drivers.host.launcher import follower as follower
from lanewise.frontend.objects.keys import MutableError, constant_key
from lanewise.frontend.objects.parts import READERS, HeldList, OwnMethod
from lanewise.frontend.objects.structure import MISSING, NUMBER, field_names, is_frozen_dataclass, parts_of
from lanewise.ir import I64, ArraySpec, ConstSpec, RecordSpec, ScalarSpec, Spec, storage_type
from lanewise.ir.elements import is_time, members_of
from lanewise.ir.signature import ObjectSpec, Part
from lanewise.language.tracking import TrackedNumber
from lanewise.runtime.device import Device
from lanewise.runtime.device import device as find_device
from lanewise.runtime.interop import dlpack
from lanewise.runtime.interop.readers import Reader, reader_of
from lanewise.runtime.kernel.annotations import is_true, names_values
from lanewise.runtime.kernel.definition import Kernel
from lanewise.runtime.kernel.launchable import Launchable
from lanewise.runtime.memory import layout
from lanewise.runtime.memory.view import Operand, View
from lanewise.targets.call import TypedKernel

from . import adoption, objects, work
from .arguments import Argument, Binding
from .placement import Placement, is_staged
from .sizes import MAX_ITEMS
from .work import Inputs

SIZE, ARGUMENTS, GROUP_SIZE, DEVICE, TIMELINE = range(5)
_HAS_GIL: bool = getattr(sys, "_is_gil_enabled", lambda: True)()


def follow(description: Description, inputs: Inputs) -> object:
    return follower([description])(*inputs)


class _Array(NamedTuple):
    source: int
    slot: int
    cell: int
    written: bool
    operand: Operand | None
    """None if a reader takes it."""


class Describer:
    def __init__(
        self,
        kernel: Launchable,
        inputs: Inputs,
        binding: Binding,
        device: Device,
        may_read: bool,
        placement: Placement | None = None,
    ) -> None:
        """With `may_read`, foreign arrays that have a reader are read by that. A placement suits this launch alone."""
        self._steps = steps = Steps()
        self._binding, self._device, self._timeline = binding, device, inputs.timeline
        self._typed = binding.kernel if isinstance(binding.kernel, TypedKernel) else None
        self._is_staged = any(is_staged(array, device) for _, array, _ in binding.uses)
        self._is_recorded = inputs.timeline is not None and inputs.timeline.recording is not None
        is_direct = self._typed is not None and device.backend != "opencl"
        self._may_read = may_read and is_direct and not (self._is_staged or self._is_recorded)
        self.has_readers = False
        self._reader: Reader | None = None
        self._arrays: list[_Array] = []
        self._leaves: list[int] = []
        self._bounds: list[int] = []
        self._localise = kernel._origin.localise if isinstance(kernel, Kernel) else None
        self._add_place(inputs)
        self._add_sizes(inputs)
        sources = self._add_sources(kernel, len(inputs.args))
        # The translation's own constants, which are those that its captures watch.
        specs = self._typed.signature.arguments if self._typed else [argument.spec for argument in binding.arguments]
        self._arguments = list(map(self._add_argument, sources, binding.arguments, specs))
        self._extents: list[int] = []
        self._placement: int | None = None
        self._add_extents(placement)
        assert self._typed is None or steps.next_slot == len(self._typed.function.slots)

    def probe(self) -> Description:
        """It only gives the slots."""
        steps = self._asking(watches=False)
        return steps.finish(bytes, steps.parcel())

    def _asking(self, watches: bool) -> Steps:
        """All the steps of a description that runs nothing, but for its last."""
        steps = self._watching(watches)
        steps.choose([Variant(on_gpu=False)])
        return steps

    def _watching(self, watches: bool) -> Steps:
        steps = self._steps.branch()
        for capture in self._typed.captures if watches and self._typed else ():
            steps.expect_unchanged(capture)
        return steps

    def whole(self, variants: Sequence[Variant], watches: bool) -> Description:
        """Without `watches` it trusts the translation, as the launch that was bound may."""
        steps, arrays, gpu = self._watching(watches), self._arrays, self._device._gpu
        variant, first = steps.choose(variants), variants[0]
        if self._reader is not None:
            read = [array for array in arrays if array.operand is None]
            if self._reader.wrote and (written := [array.source for array in read if array.written]):
                steps.call(self._reader.wrote, steps.tuple_of(written))
            if gpu is not None and self._reader.current_stream is not None:
                stream = steps.call(self._reader.current_stream, steps.constant(gpu.backend.dlpack_device[1]))
                steps.call(adoption.follow_library, steps.constant(gpu), TIMELINE, stream, *self._bounds)
        views = [array for array in arrays if isinstance(array.operand, View)]
        histories = [steps.attribute(array.source, "_allocation") for array in views]
        fault = self._add_run(steps, histories, first.pool) if first.pool else steps.constant(None)

        holds = steps.tuple_of([array.source for array in arrays])
        arguments = steps.tuple_of(self._arguments if first.reads_arguments else ())
        prepared = variant, steps.parcel(), steps.tuple_of(self._extents), arguments
        if self._placement is not None:
            return steps.finish(work.staged_task, self._placement, *prepared)
        reads, writes = (
            steps.tuple_of([history for history, array in zip(histories, views, strict=True) if array.written is side])
            for side in (False, True)
        )
        return steps.finish(work.task, *prepared, reads, writes, steps.constant(gpu), holds, fault)

    def _add_run(self, steps: Steps, histories: list[int], pool: int) -> int:
        """Work that has nothing to wait for runs at once, unless it is queued and may take a while."""
        gates = [(history, name) for history in histories for name in ("is_quiet", "is_free")]
        if self._timeline is not None:
            gates += [(TIMELINE, "is_plain"), (steps.attribute(TIMELINE, "progress"), "is_quiet")]
        is_lent = any(isinstance(a.operand, View) and a.operand._allocation.lender is not None for a in self._arrays)
        if gates and (is_lent or not _HAS_GIL or self._typed is None or self._typed.prints):  # They run Python.
            return steps.constant(None)
        return steps.run_if(gates, histories, pool, is_queued=self._timeline is not None)

    def _add_place(self, inputs: Inputs) -> None:
        steps, asked = self._steps, inputs.device
        steps.expect_type(TIMELINE, type(inputs.timeline))
        if isinstance(asked, str):
            steps.expect_type(DEVICE, type(asked))
            steps.expect_equal(DEVICE, asked)
        elif asked is None or isinstance(asked, Device):
            steps.expect(DEVICE, asked)
        else:
            steps.expect_answer(True, callable, DEVICE)
            steps.expect_answer(self._device, find_device, DEVICE)
        if asked is None:
            steps.expect_environment("LANEWISE_DEVICE")

    def _add_sizes(self, inputs: Inputs) -> None:
        steps, size, group = self._steps, self._binding.size, self._binding.group_size
        if inputs.group_size is None:
            steps.expect(GROUP_SIZE, None)
        else:
            for source, length in zip(self._axes(GROUP_SIZE, inputs.group_size), group or (), strict=True):
                steps.expect_integer(source, length, length)
        axes = list(zip(self._axes(SIZE, inputs.size), self._binding.axes, strict=True))
        lengths = [steps.call(len, source) if isinstance(axis, range) else source for source, axis in axes]
        longest = 1 << (MAX_ITEMS.bit_length() - 1) // len(size)
        multiples = self._binding.multiples or (1,) * len(size)
        for source, length, multiple in zip(lengths or [steps.constant(1)], size, multiples, strict=True):
            most = 0 if not length else longest if max(size) <= longest else length
            steps.take_integer(source, min(length, 1), most, multiple)
        for source, axis in axes:
            if isinstance(axis, range):
                self._add_range(source, axis.step)

    def _add_range(self, source: int, step: int) -> None:
        steps = self._steps
        steps.expect_integer(steps.attribute(source, "stop"), I64.min, I64.max)
        steps.take_integer(steps.attribute(source, "start"))
        if step == 1:
            steps.expect_integer(steps.attribute(source, "step"), 1, 1)
        else:
            steps.take_integer(steps.attribute(source, "step"), *((2, I64.max) if step > 0 else (I64.min, -1)))

    def _axes(self, source: int, given: object) -> list[int]:
        """The Python integers and ranges in a size or a group size."""
        steps = self._steps
        steps.expect_type(source, type(given))
        if isinstance(given, int | np.integer | range):
            return [steps.call(operator.index, source) if isinstance(given, np.integer) else source]
        if not isinstance(given, tuple):
            source, given = steps.call(tuple, source), tuple(cast(Sequence[object], given))
        parts = zip(steps.items(source, len(given)), given, strict=True)
        return [axis for part, length in parts for axis in self._axes(part, length)]

    def _add_sources(self, kernel: Launchable, count: int) -> list[int]:
        steps, given = self._steps, ARGUMENTS
        if self._localise is not None:
            given = steps.call(self._localise, given)
        sources = steps.items(given, count)
        if isinstance(kernel, Kernel) and count < len(self._binding.arguments):
            function = kernel.__wrapped__
            steps.expect(steps.attribute(steps.constant(function), "__defaults__"), function.__defaults__)
        return sources + [steps.constant(argument.given) for argument in self._binding.arguments[count:]]

    def _add_argument(self, source: int, argument: Argument, spec: Spec) -> int:
        """Gives the argument, for a variant that reads it."""
        steps, (parameter, given, value, _) = self._steps, argument
        if value is not given:
            steps.expect_type(source, type(given))
            if isinstance(spec, ScalarSpec) and self._convert(source, given, spec):
                return source
            source = steps.call(parameter.convert, source)
        self._add_value(source, spec, value)
        if not isinstance(spec, ArraySpec) and names_values(parameter.annotation):
            steps.expect_answer(True, functools.partial(is_true, parameter.annotation), source)
        return source

    def _convert(self, source: int, given: object, spec: ScalarSpec) -> bool:
        """Does the usual conversions with no call, and says whether this is one."""
        if type(given) is int and spec.dtype.kind in "iu":
            cell = storage_type(spec.dtype)
            self._steps.take_integer(source, cell.min, min(cell.max, I64.max))
        elif type(given) in (float, np.float64) and spec.dtype == np.float32:
            self._steps.take_as_float32(source)
        elif type(given) is float and spec.dtype == np.float64:
            self._steps.take_scalar(source, 8, 8)
        else:
            return False
        return True

    def _add_value(self, source: int, spec: Spec, value: object) -> None:
        steps = self._steps
        if isinstance(spec, ConstSpec):
            steps.expect_like(source, spec.value, functools.partial(_has_key, type(spec.value), spec.key))
            return
        steps.expect_type(source, type(value))
        if isinstance(spec, ArraySpec):
            self._leaves += self._add_leaves(source, spec, value)
        elif isinstance(spec, RecordSpec):
            parts = parts_of(value) or {}
            for part, inner, field in zip(self._parts(source, spec, value), spec.fields, parts.values(), strict=True):
                self._add_value(part, inner, field)
        elif isinstance(spec, ObjectSpec):
            for read, inner in zip(spec.parts, spec.fields, strict=True):
                self._add_part(source, read, inner, self._binding.taken[id(value), read])
        else:
            self._add_number(source, spec, value)

    def _add_number(self, source: int, spec: ScalarSpec, value: object) -> None:
        steps = self._steps
        self._leaves.append(source)
        if isinstance(value, TrackedNumber):
            steps.expect_type(source := steps.attribute(source, "_value"), type(value._value))
        if isinstance(value, int):
            steps.take_integer(source)
        else:
            if is_time(spec.dtype):
                steps.expect_equal(steps.attribute(source, "dtype"), spec.dtype)
            steps.take_scalar(source, spec.dtype.itemsize, storage_type(spec.dtype).size)

    def _add_part(self, holder: int, part: Part, spec: Spec, value: object) -> None:
        steps = self._steps
        if value is MISSING or type(value) is HeldList or self._localise is not None:
            source = steps.call(functools.partial(objects.take, self._localise), holder, steps.constant(part))
        elif part.way != "attribute":
            source = steps.call(READERS[part.way], holder, steps.constant(part.name))
        elif type(value) is OwnMethod:
            method = steps.attribute(holder, part.name)
            steps.expect_answer(True, operator.is_, steps.attribute(method, "__self__"), holder)
            return steps.expect(steps.attribute(method, "__func__"), value.function)
        else:
            source = steps.attribute(holder, part.name)
        self._add_value(source, spec, value)

    def _parts(self, source: int, spec: RecordSpec, value: object) -> list[int]:
        steps, own = self._steps, getattr(value, "__dict__", None)
        if isinstance(value, tuple) and own is None:
            return steps.items(source, len(spec.names))
        if spec.names == (NUMBER,) and isinstance(value, enum.Enum) and isinstance(value, int):
            return [steps.call(int.__int__, source)]
        if is_frozen_dataclass(spec.kind) and spec.names == field_names(spec.kind) == tuple(own or spec.names):
            if own is not None:
                steps.expect_equal(steps.call(len, steps.attribute(source, "__dict__")), len(own))
            return [steps.attribute(source, name) for name in spec.names]
        return steps.items(steps.call(functools.partial(_parts_named, spec.names), source), len(spec.names))

    def _add_leaves(self, source: int, spec: ArraySpec, value: object) -> list[int]:
        """Gives the array, and then its fields."""
        first = len(self._arrays)
        self._add_array(source, spec, value)
        return [array.source for array in self._arrays[first:]]

    def _add_array(self, source: int, spec: ArraySpec, value: object) -> None:
        steps, slot = self._steps, self._steps.next_slot
        name, operand, written = self._binding.uses[len(self._arrays)]
        cell = spec.cell.size
        if isinstance(value, np.void):
            source = steps.call(np.asarray, source)
        elif operand is not value:
            if not spec.grain and self._read(source, spec, value, operand):
                self._add_lengths(source, spec)
                self._arrays.append(_Array(source, slot, cell, written, None))
                return
            source = steps.call(
                adoption.adopt, steps.constant(self._device._gpu), TIMELINE, source, steps.constant(name)
            )
            steps.expect_type(source, type(operand))
        if isinstance(operand, View):
            steps.expect_equal(steps.attribute(source, "_form"), operand._form)
            steps.next_slot += 1 + 2 * spec.ndim
        else:
            steps.take_array(source, operand.dtype, spec.ndim, written, cell, not (spec.grain or spec.fields))
            if spec.grain:
                steps.expect_grain(source, spec.grain)
        if self._typed is None:  # A Module's function writes whatever it can, and knows no strides.
            steps.expect_answer(True, layout.is_packed, source)
            if isinstance(operand, np.ndarray):
                steps.expect(steps.attribute(steps.attribute(source, "flags"), "writeable"), written)
        self._add_lengths(source, spec)
        self._arrays.append(_Array(source, slot, cell, written, operand))
        for view, field in zip(self._fields(source, spec, operand), spec.fields, strict=True):
            self._add_array(view, field, self._binding.uses[len(self._arrays)][1])

    def _fields(self, source: int, spec: ArraySpec, operand: Operand) -> list[int]:
        steps = self._steps
        if spec.fields and isinstance(operand, View):
            return steps.items(steps.call(View._all_fields, source), len(spec.fields))
        places = (map(steps.constant, member[1:]) for member in members_of(spec.dtype))
        return [steps.call(np.ndarray.getfield, source, *place) for place in places]

    def _add_lengths(self, source: int, spec: ArraySpec) -> None:
        steps = self._steps
        for axis, length in spec.lengths:
            steps.expect_equal(
                steps.call(operator.getitem, steps.attribute(source, "shape"), steps.constant(axis)), length
            )

    def _read(self, source: int, spec: ArraySpec, value: object, operand: Operand) -> bool:
        """Lets a foreign array's reader take it, if there is one that will."""
        steps, reader, gpu = self._steps, reader_of(cast(Hashable, type(value))), self._device._gpu
        if reader is None:
            return False
        self.has_readers = True
        if self._timeline is not None:  # A graph has to hold each array's memory, and to hear of changes to it.
            steps.expect_type(steps.attribute(TIMELINE, "recording"), type(self._timeline.recording))
        if not self._may_read or reader is not (self._reader or reader) or not isinstance(operand, View):
            return False
        if not reader.is_usable():
            steps.expect_answer(False, reader.is_usable)
            return False
        if operand.size == 0:  # It may have no memory.
            steps.expect_equal(steps.attribute(source, "nbytes"), 0)
            return False
        for question, answer in reader.conditions if self._reader is None else ():
            steps.expect_equal(steps.call(question), answer)
        for flaw in reader.flaws[: None if spec.dtype.kind == "c" else -1]:
            steps.expect_answer(False, flaw, source)
        self._reader, storage = reader, steps.call(reader.storage, source)
        home = (dlpack.CPU, 0) if gpu is None else gpu.backend.dlpack_device
        bounds, cell = [steps.call(bound, storage) for bound in reader.bounds], storage_type(spec.dtype).size
        self._bounds += bounds
        if isinstance(reader.export, int):
            form = (*home, spec.ndim, dlpack.type_word(spec.dtype))
            steps.take_tensor(source, bounds, reader.export, form, spec.dtype.itemsize, cell)
        else:
            found, address, shape, strides = steps.items(steps.call(reader.export, source), 4)
            steps.expect_equal(found, (home[1], spec.dtype, spec.ndim, True))
            steps.take_integer(address, lowest=1)
            steps.take_integers(shape, spec.ndim)
            steps.take_integers(strides, spec.ndim, cell)
        return True

    def _add_extents(self, placement: Placement | None) -> None:
        """Fills in the views' slots; and where anything is staged, those of every array, from its place on the GPU."""
        steps, gpu, end = self._steps, self._device._gpu, self._steps.next_slot
        arrays = [array for array in self._arrays if array.operand is not None]
        sources = [array.source for array in arrays]
        may_move = self._is_staged or any(isinstance(a.operand, View) and a.operand.memory == "shared" for a in arrays)
        if gpu is not None and may_move and self._timeline is not None:
            steps.expect_type(steps.attribute(TIMELINE, "recording"), type(self._timeline.recording))
        if self._is_staged:
            uses = [(name, written) for name, _, written in self._binding.uses]
            place = functools.partial(work.place, self._device, uses)
            self._placement = steps.call(place, *sources) if placement is None else steps.constant(placement)
            sources = steps.items(steps.attribute(self._placement, "views"), len(arrays))
        for source, (_, slot, cell, _, operand) in zip(sources, arrays, strict=True):
            assert operand is not None
            if gpu is None and not isinstance(operand, View):
                continue
            if gpu is None or (isinstance(operand, View) and operand._allocation.host is None):
                extent = steps.attribute(source, "_extent")
            else:
                extent = steps.call(View._extent_on, source, steps.constant(gpu))
            self._extents += [extent] if gpu is not None else []
            address, shape, strides, _ = steps.items(extent, 4)
            steps.next_slot = slot
            steps.take_integer(address)
            steps.take_integers(shape, operand.ndim)
            steps.take_integers(strides, operand.ndim, cell)
        steps.next_slot = end


def _parts_named(names: tuple[str, ...], value: object) -> tuple[object, ...]:
    parts = parts_of(value) or {}
    return tuple(parts.values()) if tuple(parts) == names else (None,) * (len(names) + 1)


def _has_key(kind: type, key: Hashable, value: object) -> bool:
    try:
        return type(value) is kind and constant_key(value) == key
    except MutableError:
        return False
