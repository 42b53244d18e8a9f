"""Traces each launch as a call of JAX's FFI."""

import ctypes
from dataclasses import dataclass
from typing import NoReturn

import jax
import jax.numpy as jnp

from lanewise.drivers.host import native
from lanewise.errors import GradientError
from lanewise.frameworks.operation import stand_in
from lanewise.frameworks.outputs import AnyArray
from lanewise.runtime.binding.path import preview
from lanewise.runtime.binding.sizes import lengths_of
from lanewise.runtime.device import Device
from lanewise.runtime.kernel.definition import Kernel
from lanewise.runtime.memory.layout import DType, Shape
from lanewise.targets.call import Axes

from .sites import order_for

_TARGET = "lanewise"

for platform, handler in {"cpu": "handle_on_host", "CUDA": "handle_on_cuda"}.items():
    jax.ffi.register_ffi_target(_TARGET, jax.ffi.pycapsule(ctypes.c_void_p(native.symbols()[handler])), platform)


@dataclass(eq=False)
class Buffer:
    """Memory that XLA will place. Each launch that writes it gives it a new `value`, which is None until then."""

    shape: Shape
    dtype: DType
    value: AnyArray


@dataclass
class Machine:
    likely: Device

    def zeros(self, shape: Shape, dtype: DType) -> Buffer:
        return Buffer(shape, dtype, jnp.zeros(shape, dtype))

    def empty(self, shape: Shape, dtype: DType) -> Buffer:
        return Buffer(shape, dtype, None)

    def copy(self, array: Buffer) -> Buffer:
        return Buffer(array.shape, array.dtype, array.value)  # XLA copies it, if the old value is still needed.

    def dense(self, array: Buffer) -> Buffer:
        return array

    def launch(self, kernel: Kernel, size: Axes, args: tuple[object, ...], group_size: Shape | None) -> None:
        outlines = tuple(stand_in(x.shape, x.dtype) if type(x) is Buffer else x for x in args)
        call = preview(kernel, size, outlines, group_size, "cpu")[1]
        arrays = [x for x in args if type(x) is Buffer]
        if 0 in lengths_of(size):
            for buffer in arrays:
                buffer.value = jnp.zeros(buffer.shape, buffer.dtype) if buffer.value is None else buffer.value
            return
        operands = list(dict.fromkeys(x for x in arrays if x.value is not None))
        results = list(dict.fromkeys(x for x, use in zip(arrays, call.kernel.arrays, strict=True) if use.written))
        numbers = {buffer: number for number, buffer in enumerate(operands + results)}
        order = order_for(call, [numbers.get(x, -1) for x in arrays], self.likely)
        foreign = jax.ffi.ffi_call(
            _TARGET,
            [jax.ShapeDtypeStruct(x.shape, x.dtype) if x.value is None else jax.typeof(x.value) for x in results],
            vmap_method="sequential",
            input_output_aliases={operands.index(x): at for at, x in enumerate(results) if x in operands},
        )
        once = jax.custom_jvp(lambda *values: foreign(*values, order=order))
        once.defjvp(_refuse_second_derivative)
        for buffer, value in zip(results, once(*(x.value for x in operands)), strict=True):
            buffer.value = value


def _refuse_second_derivative(*_: object) -> NoReturn:
    raise GradientError(
        "lw.apply and lw.vectorize have no second derivative in JAX; compute the first with lw.grad inside the kernel, "
        "and differentiate that kernel."
    )
