"""Moves an array between the host and a GPU, and waits. Drivers move only contiguous bytes; the host does the rest."""

import numpy as np

from lanewise.drivers.base import Place, Stream

from . import layout
from .gpu import Gpu
from .view import NumpyArray, View, bytes_under


def upload(stream: Stream, gpu: Gpu, destination: View, source: NumpyArray) -> None:
    """The destination is dense."""
    if destination.size == 0:
        return
    if not layout.has_strides(source, destination.strides):
        arranged = _laid_out_like(destination)
        arranged[...] = source
        source = arranged
    stream.upload(lowest(destination, gpu), bytes_under(source))


def download(stream: Stream, gpu: Gpu, destination: NumpyArray, source: View) -> None:
    """It fetches all the source's extent, and writes only the destination's own elements."""
    if source.size == 0:
        return
    # The gaps in a structure may be other fields.
    if not source.dtype.names and layout.is_dense(source) and layout.has_strides(destination, source.strides):
        stream.download(bytes_under(destination), lowest(source, gpu))
    else:
        arrived = _laid_out_like(source)
        stream.download(bytes_under(arrived), lowest(source, gpu))
        destination[...] = arrived


def lowest(view: View, gpu: Gpu) -> Place:
    memory, offset = view._place(gpu)
    return memory, offset + layout.extent(view)[0]


def _laid_out_like(view: View) -> NumpyArray:
    low, count = layout.extent(view)
    return np.ndarray(view.shape, view.dtype, np.empty(count, np.uint8), -low, view.strides)
