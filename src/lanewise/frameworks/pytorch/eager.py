"""`lw.apply` on tensors. Where nothing traces it, it saves the operators' dispatch, which costs more than the rest."""

import functools
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.autograd import forward_ad

from lanewise.errors import GradientError, LaunchError
from lanewise.frameworks.libraries import library_of
from lanewise.frameworks.operation import Call
from lanewise.frameworks.recognition import read_call
from lanewise.runtime.device import Device
from lanewise.runtime.kernel.definition import Kernel

from . import machine, operators

_PLAIN = (Tensor, torch.nn.Parameter)
_count_modes = torch._C._len_torch_dispatch_stack  # PyTorch has no public way to ask.

from_dlpack = torch.from_dlpack


def apply(kernel: Kernel, size: object, args: tuple[object, ...], group_size: object) -> Sequence[Tensor]:
    if torch._C._is_tracing():
        raise LaunchError(f"torch.jit.trace cannot record kernel {kernel.__name__}; use torch.compile.")
    call, inputs = read_call(kernel, size, args, group_size)
    is_eager, needs_grad = not _count_modes(), False
    for array in inputs:
        if type(array) not in _PLAIN:
            library_of(inputs)
            inputs = [x if isinstance(x, Tensor) else torch.from_numpy(np.array(x)) for x in inputs]
            is_eager = is_eager and all(type(x) in _PLAIN for x in inputs)
            needs_grad = any(x.requires_grad for x in inputs)
            break
        needs_grad = needs_grad or array.requires_grad
    _refuse_other_transformations(kernel, inputs)
    if not is_eager:
        return operators.forward(call, inputs)
    if needs_grad and torch.is_grad_enabled():
        return _record(call, *inputs)  # type: ignore[no-any-return]
    return machine.forward(call, inputs)


def lives_on(values: Sequence[object], device: Device) -> bool:
    return all(str(value.device) == device.id for value in values if isinstance(value, Tensor))


def _refuse_other_transformations(kernel: Kernel, inputs: Sequence[Tensor]) -> None:
    if torch._C._are_functorch_transforms_active():
        raise GradientError(
            f"Kernel {kernel.__name__} cannot run under torch.func or torch.vmap; use backward() or "
            "torch.autograd.grad, and give the kernel an axis for the batch."
        )
    if forward_ad._current_level >= 0 and any(forward_ad.unpack_dual(x).tangent is not None for x in inputs):
        raise GradientError(
            f"Kernel {kernel.__name__} has no forward mode in PyTorch; use backward(), or lw.jvp on lw.Arrays."
        )


class _Apply(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: operators.Context, call: Call, *inputs: Tensor) -> tuple[Tensor, ...]:
        context.call = call
        context.save_for_backward(*inputs)
        context.set_materialize_grads(False)
        return tuple(machine.forward(call, inputs))

    @staticmethod
    def backward(context: operators.Context, *cotangents: Tensor | None) -> tuple[Tensor | None, ...]:
        needs = context.needs_input_grad
        wanted = _wanted(needs)
        run = operators.backward if _count_modes() or torch.is_grad_enabled() else machine.backward
        gradients: list[Tensor | None] = [None] * len(needs)
        try:
            found = run(context.call, context.saved_tensors, cotangents, wanted)
        except LaunchError:
            if any(x is not None and torch._C._functorch.is_legacy_batchedtensor(x) for x in cotangents):
                raise GradientError("A kernel takes one cotangent at a time; pass vectorize=False.") from None
            raise
        for index, gradient in zip(wanted, found, strict=True):
            gradients[index + 1] = gradient
        return tuple(gradients)


@functools.cache
def _wanted(needs: tuple[bool, ...]) -> tuple[int, ...]:
    return tuple(index for index, is_needed in enumerate(needs[1:]) if is_needed)


_record = super(torch.autograd.Function, _Apply).apply  # `Function.apply` adds only what torch.func needs.
