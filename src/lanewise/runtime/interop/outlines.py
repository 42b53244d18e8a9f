"""Tells what a tensor is without importing it, for a caller that will only hand it to a launch."""

import functools
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, cast

import numpy as np

from lanewise.runtime.device import Device, device

from . import dlpack, pytorch
from .readers import reader_of

if TYPE_CHECKING:
    import torch


def outline_of_vector(value: object) -> tuple[Device | None, np.dtype[np.generic], int] | None:
    """The GPU, type and length of a vector that has elements and that a launch can read; else None."""
    reader, tensor = reader_of(cast(Hashable, type(value))), cast("torch.Tensor", value)
    if reader is None or not pytorch.is_tensor(tensor) or tensor.ndim != 1 or not (size := tensor.numel()):
        return None
    if (kind := _kind(tensor.device, tensor.dtype)) is None:
        return None
    return *kind, size


def current_stream_of(tensor: object, home: Device) -> Callable[[], int]:
    """For a vector that has an outline on a GPU: what gives the handle of the stream that its pending work is on."""
    reader = reader_of(cast(Hashable, type(tensor)))
    assert reader is not None and reader.current_stream is not None and home._gpu is not None
    return functools.partial(reader.current_stream, home._gpu.backend.dlpack_device[1])


@functools.cache
def _kind(where: "torch.device", element: "torch.dtype") -> tuple[Device | None, np.dtype[np.generic]] | None:
    known = next((each for each in dlpack.DTYPES.values() if f"torch.{each}" == str(element)), None)
    if known is None or where.type not in ("cpu", "cuda"):
        return None
    return None if where.type == "cpu" else device(str(where)), known
