"""`lw.apply` on tensors. Where nothing traces it, it saves the operators' dispatch, which costs more than the rest."""

import functools
import operator
from collections.abc import Callable, Sequence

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

from . import operators
from .machine import detached, machine_for

_Gradients = tuple[Tensor | None, ...]
_PLAIN = frozenset((Tensor, torch.nn.Parameter))
# PyTorch has no public way to ask these.
_count_modes, _is_in_functorch = torch._C._len_torch_dispatch_stack, torch._C._are_functorch_transforms_active
_is_jit_tracing = torch._C._is_tracing

from_dlpack = torch.from_dlpack


def apply(kernel: Kernel, size: object, args: tuple[object, ...], group_size: object) -> Sequence[Tensor]:
    call, inputs = read_call(kernel, size, args, group_size)
    is_eager = not _count_modes()
    if not _PLAIN.issuperset(map(type, inputs)):
        library_of(inputs)
        inputs = [x if isinstance(x, Tensor) else _as_tensor(x) for x in inputs]
        is_eager = is_eager and _PLAIN.issuperset(map(type, inputs))
    if _is_jit_tracing() or _is_in_functorch() or forward_ad._current_level >= 0:
        _refuse_other_transformations(kernel, inputs)
    if not is_eager:
        return operators.forward(call, inputs)
    for tensor in inputs:
        if tensor.requires_grad:
            return _record(call, *inputs)  # type: ignore[no-any-return]
    return call.forward(machine_for(call, inputs), inputs)


def lives_on(values: Sequence[object], device: Device) -> bool:
    return all(str(value.device) == device.id for value in values if isinstance(value, Tensor))


def _refuse_other_transformations(kernel: Kernel, inputs: Sequence[Tensor]) -> None:
    if _is_jit_tracing():
        raise LaunchError(f"torch.jit.trace cannot record kernel {kernel.__name__}; use torch.compile.")
    if _is_in_functorch():
        raise GradientError(
            f"Kernel {kernel.__name__} cannot run under torch.func or torch.vmap; use backward() or "
            "torch.autograd.grad, and give the kernel an axis for the batch."
        )
    if any(forward_ad.unpack_dual(x).tangent is not None for x in inputs):
        raise GradientError(
            f"Kernel {kernel.__name__} has no forward mode in PyTorch; use backward(), or lw.jvp on lw.Arrays."
        )


class _Apply(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: operators.Context, call: Call, *inputs: Tensor) -> tuple[Tensor, ...]:
        context.kept = call, (machine := machine_for(call, inputs))
        context.save_for_backward(*inputs)
        context.set_materialize_grads(False)
        return tuple(call.forward(machine, detached(inputs)))

    @staticmethod
    def backward(context: operators.Context, *cotangents: Tensor | None) -> _Gradients:
        (call, machine), inputs = context.kept, context.saved_tensors
        wanted, spread = _selection(context.needs_input_grad)
        try:
            if _count_modes() or torch.is_grad_enabled():
                found = operators.backward(call, inputs, cotangents, wanted)
            else:
                found = call.backward(machine, detached(inputs), detached(cotangents), wanted)
        except LaunchError:
            if any(x is not None and torch._C._functorch.is_legacy_batchedtensor(x) for x in cotangents):
                raise GradientError("A kernel takes one cotangent at a time; pass vectorize=False.") from None
            raise
        return spread((*found, None))


@functools.cache
def _selection(needs: tuple[bool, ...]) -> tuple[tuple[int, ...], Callable[[_Gradients], _Gradients]]:
    """The inputs that need gradients; and what puts those, followed by None, in the order of `forward`'s arguments."""
    wanted = tuple(index for index, is_needed in enumerate(needs[1:]) if is_needed)
    return wanted, operator.itemgetter(*(wanted.index(at - 1) if need else -1 for at, need in enumerate(needs)))


_record = super(torch.autograd.Function, _Apply).apply  # `Function.apply` adds only what torch.func needs.


def _as_tensor(array: object) -> Tensor:
    try:
        return torch.from_numpy(copy := np.array(array))
    except (TypeError, ValueError):
        raise LaunchError(
            f"An input has dtype {copy.dtype}, which PyTorch cannot take from NumPy; pass it as tensors of numbers."
        ) from None
