"""Tells what a tensor is without importing it, for a caller that will only hand it to a launch."""

import functools
from collections.abc import Hashable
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


@functools.cache
def _kind(where: "torch.device", element: "torch.dtype") -> tuple[Device | None, np.dtype[np.generic]] | None:
    known = next((each for each in dlpack.DTYPES.values() if f"torch.{each}" == str(element)), None)
    if known is None or where.type not in ("cpu", "cuda"):
        return None
    return None if where.type == "cpu" else device(str(where)), known
