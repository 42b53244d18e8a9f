"""The memory behind an array and its views: where its bytes are, and which work last touched them."""

import ctypes
import threading
import weakref
from typing import Any, Literal

import numpy as np

from lanewise.drivers.base import Bytes, Memory
from lanewise.errors import DeviceMemoryError
from lanewise.runtime.device import Device
from lanewise.runtime.schedule.history import History

from .gpu import Block, Gpu

Kind = Literal["device", "host", "shared"]

_HOST_ALIGNMENT = 64


class Allocation(History):
    is_ours = False
    """Lanewise made it, and has given it to no other library, so it knows of every write."""
    views: dict[int, weakref.ref[Any]] | None = None
    """All of them by `id`, for as long as it borrows another's memory and so may get a new address."""

    def __init__(
        self, device: Device, kind: Kind, nbytes: int, host: Bytes | None = None, block: Block | None = None
    ) -> None:
        super().__init__()
        self.device = device
        self.kind: Kind = kind
        self.nbytes = nbytes
        self.host = host
        """The bytes, if the host can reach them. For "shared" memory, the host's copy."""
        self.blocks: dict[Gpu, Block] = {} if block is None else {block.gpu: block}
        self.memory = None if block is None else block.memory
        self.address = _address_of(host) if host is not None else self.memory.address if self.memory else 0
        """On the host, if it can be there."""

    @staticmethod
    def new(device: Device, kind: Kind, nbytes: int) -> "Allocation":
        if kind == "shared":
            made: Allocation = SharedAllocation(device, nbytes)
        elif device._gpu is None:
            made = Allocation(device, kind, nbytes, host=_host_bytes(nbytes, device))
        else:
            block = device._gpu.allocate(nbytes, page_locked=kind == "host")
            made = Allocation(device, kind, nbytes, np.asarray(block) if kind == "host" else None, block)
        made.is_ours = True
        return made

    def is_reached_by(self, gpu: Gpu) -> bool:
        """Whether that device's kernels can work on it in place."""
        return self.moves or (gpu in self.blocks and (self.host is None or self.blocks[gpu].memory.address != 0))

    def memory_on(self, gpu: Gpu) -> Memory:
        return self.blocks[gpu].memory


class SharedAllocation(Allocation):
    """It has a copy on the host, and one on each GPU that has touched it."""

    moves = True

    def __init__(self, device: Device, nbytes: int) -> None:
        super().__init__(device, "shared", nbytes, host=_host_bytes(nbytes, device))
        self.current: set[Gpu | None] = set()
        """Where the copies that are up to date are; None is the host. It is empty until the first write."""
        self._moving = threading.Lock()

    def memory_on(self, gpu: Gpu) -> Memory:
        block = self.blocks.get(gpu) or self.blocks.setdefault(gpu, gpu.allocate(self.nbytes))
        return block.memory

    def is_stale(self, place: Gpu | None) -> bool:
        return bool(self.current) and place not in self.current

    def is_only_on(self, place: Gpu | None) -> bool:
        return self.current == {place}

    def bring(self, place: Gpu | None, written: bool) -> None:
        if self.is_stale(place):
            with self._moving:  # Several queues may be about to read it.
                self._refresh(place)
        if written:
            self.current = {place}

    def _refresh(self, place: Gpu | None) -> None:
        assert self.host is not None
        if self.is_stale(None):
            source = next(gpu for gpu in self.current if gpu is not None)
            with source.transfers() as stream:
                stream.download(self.host, (self.memory_on(source), 0))
            self.current.add(None)
        if place is not None and self.is_stale(place):
            with place.transfers() as stream:
                stream.upload((self.memory_on(place), 0), self.host)
            self.current.add(place)


def _address_of(host: Bytes) -> int:
    try:
        return ctypes.addressof(ctypes.c_char.from_buffer(host))  # type: ignore[arg-type]
    except (TypeError, ValueError):  # It is read-only or empty. NumPy's own way takes four times as long.
        return int(host.__array_interface__["data"][0])


def _host_bytes(nbytes: int, device: Device) -> Bytes:
    # The system may promise more than it has, and kill the process when the pages are touched.
    if device._gpu is not None or nbytes <= device.global_memory:
        try:
            padded = np.empty(nbytes + _HOST_ALIGNMENT, np.uint8)
        except (MemoryError, ValueError):
            pass
        else:
            start = -_address_of(padded) % _HOST_ALIGNMENT
            return padded[start : start + nbytes]
    raise DeviceMemoryError(f"The host has no room for {nbytes:,} bytes; free some arrays or use smaller ones.")
