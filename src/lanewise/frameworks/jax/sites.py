"""Prepares launches for the native handlers in `xla.ll`, which know each array only as a buffer's number."""

import ctypes
import functools
import secrets
import struct
import traceback
from collections.abc import Sequence
from typing import cast

from lanewise.compiling import COMPILING
from lanewise.drivers.base import Compiler
from lanewise.drivers.host import native
from lanewise.drivers.host.native import records, xla
from lanewise.errors import DeviceError, LaunchError
from lanewise.frameworks.guests import mailbox_of
from lanewise.ir import storage_type
from lanewise.runtime.binding.sizes import check_limits
from lanewise.runtime.device import Device, device
from lanewise.runtime.memory.layout import dense_strides
from lanewise.targets.call import CELL_BYTES, Call, TypedKernel

_APART = 2**48
"""Between the addresses that buffers are supposed to have, until XLA places them."""


def order_for(call: Call, buffers: Sequence[int], likely: Device) -> bytes:
    """The attribute of a custom call. Each of `call.arrays` stands for the dense array in one of these buffers.

    One that the launch does not touch may have -1.
    """
    slots, layout = list(memoryview(call.cells).cast("q")), call.kernel.function.slots
    numbers = [-1] * len(slots)
    addresses = [index for index, slot in enumerate(layout) if slot.role == "address"]
    for index, array, number in zip(addresses, call.arrays, buffers, strict=True):
        numbers[index], slots[index], strides = number, (2 + number) * _APART, index + 1 + array.ndim
        cells = array.itemsize // storage_type(array.dtype).size
        slots[strides : strides + array.ndim] = dense_strides(array.shape, cells)
    site = _site_of(call.kernel)
    site.prepare(likely, struct.pack(f"{len(slots)}q", *slots))
    header = xla.Order(_this_process(), ctypes.addressof(site.record), len(slots))
    return bytes(header) + struct.pack(f"{2 * len(slots)}q", *slots, *numbers)


@functools.cache
def _this_process() -> int:
    cell = ctypes.c_int64.from_address(native.symbols()["this_process"])
    cell.value = secrets.randbits(63)
    return cell.value


class _Site:
    def __init__(self, typed: TypedKernel) -> None:
        self._typed, self.record = typed, xla.Site(None, self._answer)
        self._targets: dict[int, tuple[xla.Target, object]] = {}
        """By their code."""

    def prepare(self, where: Device, cells: bytes) -> None:
        """Links in a variant that accepts these slots."""
        typed, gpu = self._typed, where._gpu
        check_limits(typed, where)
        if gpu is not None and typed.prints:
            raise LaunchError(f"Kernel {typed.function.name} prints, which JAX cannot wait for on a GPU; use the CPU.")
        size = struct.unpack_from(f"{typed.function.ndim}q", cells)
        variants = cast(Compiler, where._backend).variants(Call(typed, size, cells=cells))
        number = xla.ON_THE_HOST if gpu is None else gpu.backend.dlpack_device[1]
        with COMPILING:
            for variant in variants:
                if variant.code not in self._targets:
                    parcel_bytes = variant.parcel_bytes or ctypes.sizeof(records.Job)
                    surroundings = variant.pool if gpu is None else mailbox_of(where).address
                    target = xla.Target(0, number, variant.plan, parcel_bytes, variant.code, surroundings)
                    last = next(reversed(self._targets.values()), (self.record,))[0]
                    self._targets[variant.code] = target, variant
                    ctypes.c_void_p.from_buffer(last).value = ctypes.addressof(target)

    def _answer(self, number: int, slots_or_result: int, fault: BaseException | bool) -> bytes:
        """See `ask_python` in xla.ll."""
        try:
            if isinstance(fault, BaseException):
                raise fault
            where = device("cpu" if number == xla.ON_THE_HOST else f"cuda:{number}")
            if slots_or_result < 0:
                raise DeviceError(f"The driver of {where.id} refused a launch (CUDA error {-slots_or_result}).")
            self.prepare(where, ctypes.string_at(slots_or_result, len(self._typed.function.slots) * CELL_BYTES))
        except Exception as error:
            return "".join(traceback.format_exception_only(error)).strip().encode(errors="replace")
        return b""


_site_of = functools.cache(_Site)
"""They last for ever, since nothing tells when the last program has done with one."""
