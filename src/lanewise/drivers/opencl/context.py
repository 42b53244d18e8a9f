"""An OpenCL device in one context, and its memory."""

import threading
from typing import cast

import numpy as np
import pyopencl as cl

from lanewise.drivers.base import Memory, Place
from lanewise.errors import LaunchError

from .errors import translated

_ADDRESS_STEP = 4096


class Context:
    def __init__(self, device: cl.Device, device_id: str) -> None:
        self.device, self.device_id = device, device_id
        self._queue: cl.CommandQueue | None = None
        self._next_address = _ADDRESS_STEP
        self._lock = threading.Lock()

    def join(self, native: cl.Context | None = None) -> cl.CommandQueue:
        """Its own queue. The first call settles the context: this one, or a new one, which takes time and memory."""
        with self._lock, translated(self.device_id):
            if self._queue is None:
                # Intel's runtime ends a context with its last reference, even if a queue is in it.
                self._kept = native or cl.Context([self.device])
                self._queue = cl.CommandQueue(self._kept, self.device)
        return self._queue

    @property
    def native(self) -> cl.Context:
        return self.join().context

    def allocate(self, nbytes: int) -> Memory:
        with translated(self.device_id):
            buffer = cl.Buffer(self.native, cl.mem_flags.READ_WRITE, nbytes)
            # A driver may put off the allocation until the first use, and would then fail in the middle of a queue.
            cl.enqueue_fill_buffer(self.join(), buffer, b"\0", 0, 1).wait()
        with self._lock:
            address = self._next_address
            self._next_address += (nbytes // _ADDRESS_STEP + 1) * _ADDRESS_STEP
        return Memory(nbytes, address, buffer)

    def allocate_host(self, nbytes: int) -> Memory:
        """It stays mapped, and OpenCL lets no kernel use a mapped buffer, so launches copy it at page-locked speed."""
        with translated(self.device_id):
            buffer = cl.Buffer(self.native, cl.mem_flags.READ_WRITE | cl.mem_flags.ALLOC_HOST_PTR, nbytes)
            access = cast(cl.map_flags, cl.map_flags.READ | cl.map_flags.WRITE)
            mapped = cl.enqueue_map_buffer(self.join(), buffer, access, 0, (nbytes,), np.dtype(np.uint8))[0]
        return Memory(nbytes, 0, buffer, mapped)

    def free(self, memory: Memory) -> None:
        """PyOpenCL releases a buffer with its last reference, and the driver keeps it for commands that are queued."""

    def buffer_at(self, place: Place) -> cl.Buffer:
        """A buffer that starts at this place."""
        memory, offset = place
        if offset == 0:
            return memory.native
        alignment = self.device.mem_base_addr_align // 8
        if offset % alignment:
            raise LaunchError(
                f"This view starts {offset} bytes into its array, and a buffer on {self.device_id} must start at a "
                f"multiple of {alignment}; pass the whole array and an offset, or a copy."
            )
        with translated(self.device_id):
            return memory.native.get_sub_region(offset, memory.nbytes - offset)
