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


def machine_for(call: Call, inputs: Sequence[Tensor]) -> "Machine":
    return _machine_on(inputs[0].device if len(inputs) == 1 else place_of(call.operation, inputs))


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


class Machine:
    def __init__(self, place: torch.device) -> None:
        if place.type not in ("cpu", "cuda"):
            raise LaunchError(f"These tensors are on {place}, and Lanewise takes those on the CPU or CUDA; move them.")
        self._device, self._place = find_device("cpu" if place.type == "cpu" else str(place)), place

    def empty(self, shape: Shape, dtype: DType) -> Tensor:
        return torch.empty(size=shape, dtype=torch_type(dtype), device=self._place)

    def zeros(self, shape: Shape, dtype: DType) -> Tensor:
        return torch.zeros(size=shape, dtype=torch_type(dtype), device=self._place)

    copy = staticmethod(functools.partial(Tensor.clone, memory_format=torch.contiguous_format))
    dense = staticmethod(Tensor.contiguous)

    def launch(self, kernel: Kernel, size: Axes, args: tuple[object, ...], group_size: Shape | None) -> None:
        try:
            if self._device._gpu is not None:
                handle = torch._C._cuda_getCurrentRawStream(self._place.index)  # The public way is 10 times as slow.
                guest_on(self._device, handle).launch(kernel, size, args, group_size)
            elif kernel._follow(size, args, group_size, self._device, None) is not True:
                launch(kernel, size, *args, group_size=group_size, device=self._device)
        except LaunchError:
            if not any(map(_is_lazy, args)):
                raise
            self.launch(
                kernel, size, tuple(torch.empty_like(x).copy_(x) if _is_lazy(x) else x for x in args), group_size
            )


def _is_lazy(value: object) -> bool:
    """Whether it is a tensor whose values are not those in its memory. No result is."""
    return isinstance(value, Tensor) and (value.is_conj() or value.is_neg() or value._is_zerotensor())


def detached(tensors: Sequence[Tensor | None]) -> list[Tensor | None]:
    return [x.detach() if x is not None and x.requires_grad else x for x in tensors]


_machine_on = functools.cache(Machine)
