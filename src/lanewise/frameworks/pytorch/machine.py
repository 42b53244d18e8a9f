"""Runs a call on real tensors, with PyTorch's memory and on its current stream."""

import functools
from collections.abc import Sequence

import torch
from torch import Tensor

from lanewise.errors import LaunchError
from lanewise.frameworks.guests import guest_on
from lanewise.frameworks.operation import Call, Operation
from lanewise.runtime.device import device as find_device
from lanewise.runtime.kernel.definition import Kernel
from lanewise.runtime.launch import launch
from lanewise.runtime.memory.layout import DType, Shape
from lanewise.targets.call import Axes


def forward(call: Call, inputs: Sequence[Tensor]) -> list[Tensor]:
    return call.forward(_machine_on(place_of(call.operation, inputs)), _plain(inputs))


def backward(
    call: Call, inputs: Sequence[Tensor], cotangents: Sequence[Tensor | None], wanted: Sequence[int]
) -> list[Tensor]:
    return call.backward(_machine_on(inputs[0].device), _plain(inputs), _plain(cotangents), wanted)


def place_of(operation: Operation, inputs: Sequence[Tensor]) -> torch.device:
    place = inputs[0].device
    for tensor in inputs[1:]:
        if tensor.device != place:
            places = [f"`{operation.names[at]}` on {x.device}" for at, x in zip(operation.inputs, inputs, strict=True)]
            raise LaunchError(
                f"Kernel {operation.kernel.__name__} has {', '.join(places)}; move them to one device with .to()."
            )
    return place


@functools.cache
def torch_type(dtype: DType) -> torch.dtype:
    return getattr(torch, dtype.name)


def _plain(tensors: Sequence[Tensor | None]) -> list[Tensor | None]:
    """Without what a launch refuses."""
    found = []
    for tensor in tensors:
        if tensor is not None:
            if tensor.requires_grad:
                tensor = tensor.detach()
            if tensor.is_conj() or tensor.is_neg() or tensor._is_zerotensor():
                tensor = torch.empty_like(tensor).copy_(tensor)
        found.append(tensor)
    return found


class _Machine:
    def __init__(self, place: torch.device) -> None:
        if place.type not in ("cpu", "cuda"):
            raise LaunchError(f"These tensors are on {place}, and Lanewise takes those on the CPU or CUDA; move them.")
        self._device, self._place = find_device("cpu" if place.type == "cpu" else str(place)), place

    def empty(self, shape: Shape, dtype: DType) -> Tensor:
        return torch.empty(shape, dtype=torch_type(dtype), device=self._place)

    def zeros(self, shape: Shape, dtype: DType) -> Tensor:
        return torch.zeros(shape, dtype=torch_type(dtype), device=self._place)

    def copy(self, array: Tensor) -> Tensor:
        return array.clone(memory_format=torch.contiguous_format)

    def dense(self, array: Tensor) -> Tensor:
        return array.contiguous()

    def launch(self, kernel: Kernel, size: Axes, args: tuple[object, ...], group_size: Shape | None) -> None:
        if self._device._gpu is None:
            launch(kernel, size, *args, group_size=group_size, device=self._device)
        else:
            handle = torch._C._cuda_getCurrentRawStream(self._place.index)  # The public way takes 10 times as long.
            guest_on(self._device, handle).launch(kernel, size, args, group_size)


_machine_on = functools.cache(_Machine)
