"""Learns from a blocking CPU launch how to recognise the next one like it, so that native code can run that alone.

A shortcut only ever accepts what `arguments.bind` would accept, with the same slots. Anything else goes the long way,
which also explains mistakes.
"""

import functools
import operator
from collections.abc import Hashable
from typing import Any

import numpy as np

from lanewise.drivers.host import launcher, pool
from lanewise.drivers.host.program import program_of
from lanewise.frontend.objects.structure import is_record_class, parts_of
from lanewise.ir import I64, ArraySpec, ConstSpec, RecordSpec, ScalarSpec, Spec, storage_type
from lanewise.runtime.device import Device
from lanewise.runtime.interop import imports
from lanewise.runtime.kernel.constants import constant_key
from lanewise.runtime.kernel.definition import Kernel
from lanewise.runtime.kernel.parameters import Parameter
from lanewise.runtime.memory.array import Array
from lanewise.targets.call import Call

from .sizes import MAX_ITEMS

MAX_SHORTCUTS = 12
"""For one kernel. They are tried in turn, the newest first."""


class _NoShortcut(Exception):
    """The launch holds something that native code cannot read."""


def learn(
    kernel: Kernel, size: Any, args: tuple[Any, ...], group_size: Any, asked: Any, device: Device, call: Call
) -> None:
    """`asked` is the launch's `device=`, and `device` the CPU that ran it."""
    backend: Any = device._backend
    variants = program_of(call.kernel, backend.isa, backend.options).variants
    key = ("shortcut", device, asked if isinstance(asked, str) else type(asked), *map(type, (size, group_size, *args)))
    earlier_variants, earlier = call.kernel.programs.get(key, (None, None))
    shortcut = earlier
    if earlier_variants is not variants:
        writer = _Writer(call, device)
        try:
            writer.add_launch(kernel, size, args, group_size, asked)
            shortcut = writer.finish(variants, pool.pool_address(backend.threads))
        except _NoShortcut:
            shortcut = None
        call.kernel.programs[key] = variants, shortcut
    if shortcut is not None and not any(shortcut is other for other in kernel._shortcuts):
        others = (other for other in kernel._shortcuts if other is not earlier)
        kernel._shortcuts = (shortcut, *others)[:MAX_SHORTCUTS]
        kernel._try_shortcuts = launcher.follower(kernel._shortcuts)


class _Writer(launcher.Steps):
    def __init__(self, call: Call, device: Device) -> None:
        super().__init__()
        self.kernel = call.kernel
        self.device = device
        self.array_uses = iter(call.kernel.arrays)

    def add_launch(self, kernel: Kernel, size: Any, args: tuple[Any, ...], group_size: Any, asked: Any) -> None:
        signature = self.kernel.signature
        sources = self.items(launcher.ARGUMENTS, len(args))
        self.add_device(asked)
        self.add_sizes(size, group_size)
        parameters, values = kernel._parameters.match(args)
        sources += [self.constant(default) for default in values[len(args) :]]
        for source, spec, parameter, value in zip(sources, signature.arguments, parameters, values, strict=True):
            self.add_argument(source, spec, parameter, value)
        for capture in self.kernel.captures:
            self.expect_unchanged(capture)

    def add_device(self, asked: Any) -> None:
        if isinstance(asked, str):
            self.add_constant(launcher.DEVICE, ConstSpec(constant_key(asked), asked))
        elif asked is None or asked is self.device:
            self.expect(launcher.DEVICE, asked)
        else:
            raise _NoShortcut
        if asked is None:
            self.expect_environment("LANEWISE_DEVICE")

    def add_sizes(self, size: Any, group_size: Any) -> None:
        ndim, group = self.kernel.signature.ndim, self.kernel.signature.group_size
        if group is None:
            self.expect(launcher.GROUP_SIZE, None)
        else:
            for source, length in zip(self.axes(launcher.GROUP_SIZE, group_size), group, strict=True):
                self.expect_integer(source, length)
        longest = 1 << (MAX_ITEMS.bit_length() - 1) // ndim
        steps = self.kernel.function.group_size or (1,) * ndim
        for source, step in zip(self.axes(launcher.SIZE, size), steps, strict=True):
            self.take_integer(source, 1, longest, multiple_of=step)

    def axes(self, source: int, given: Any) -> list[int]:
        """The Python integers in a size or a group size."""
        self.expect_type(source, type(given))
        if isinstance(given, int):
            return [source]
        if isinstance(given, np.integer):
            return [self.call(source, operator.index)]
        if isinstance(given, list):
            return self.axes(self.call(source, tuple), tuple(given))
        if isinstance(given, tuple):
            parts = zip(self.items(source, len(given)), given, strict=True)
            return [axis for part, length in parts for axis in self.axes(part, length)]
        raise _NoShortcut

    def add_argument(self, source: int, spec: Spec, parameter: Parameter, value: Any) -> None:
        wanted = parameter.converts_to
        if wanted is None or type(value) is wanted:
            self.add_value(source, spec, value)
            return
        self.expect_type(source, type(value))
        if isinstance(spec, ScalarSpec) and type(value) is int and spec.dtype.kind in "iu":
            cell = storage_type(spec.dtype)
            self.take_integer(source, cell.min, min(cell.max, I64.max))
        elif isinstance(spec, ScalarSpec) and isinstance(value, float) and wanted is np.float32:
            self.take_as_float32(source)
        elif isinstance(spec, ScalarSpec) and isinstance(value, float) and wanted is np.float64:
            self.take_scalar(source, spec.dtype)
        else:
            self.add_value(self.call(source, parameter.convert), spec, parameter.convert(value))

    def add_value(self, source: int, spec: Spec, value: Any) -> None:
        if isinstance(spec, ConstSpec):
            self.add_constant(source, spec)
        elif isinstance(spec, ArraySpec):
            self.add_array(source, spec, value)
        else:
            self.expect_type(source, type(value))
            if isinstance(spec, RecordSpec):
                self.add_fields(source, spec, value)
            elif isinstance(value, int):
                self.take_integer(source, I64.min, I64.max)
            else:
                self.take_scalar(source, spec.dtype)

    def add_constant(self, source: int, spec: ConstSpec) -> None:
        # The translation's own object: a function that is merely like it has other cells, which no capture watches.
        self.expect_like(source, spec.value, functools.partial(_has_key, type(spec.value), spec.key))

    def add_array(self, source: int, spec: ArraySpec, value: Any) -> None:
        if imports.lender_of(value, "") is not None:
            raise _NoShortcut
        if type(value) is not np.ndarray:
            self.expect_type(source, type(value))
            view = operator.methodcaller("_idle_view", self.device) if isinstance(value, Array) else _foreign_view
            source = self.call(source, view)
        self.take_array(source, spec.dtype, spec.ndim, next(self.array_uses).written)

    def add_fields(self, source: int, spec: RecordSpec, value: Any) -> None:
        if spec.kind is not tuple and (not is_record_class(spec.kind) or hasattr(value, "__dict__")):
            source, value = self.call(source, _names_and_parts), _names_and_parts(value)
            names, source = self.items(source, 2)
            self.expect_like(names, spec.names, spec.names.__eq__)
            value = value[1]
        if isinstance(value, tuple):
            fields = list(zip(self.items(source, len(value)), value, strict=True))
        else:
            fields = [(self.attribute(source, name), getattr(value, name)) for name in spec.names]
        for inner, (field_source, field) in zip(spec.fields, fields, strict=True):
            self.add_value(field_source, inner, field)


def _foreign_view(value: Any) -> np.ndarray[Any, Any] | None:
    return None if imports.gpu_of(value, "") else imports.host_array(value, "")


def _names_and_parts(value: Any) -> tuple[Any, ...]:
    parts = parts_of(value) or {}
    return tuple(parts), tuple(parts.values())


def _has_key(kind: type, key: Hashable, value: Any) -> bool:
    return type(value) is kind and constant_key(value) == key
