"""What the runtime keeps for each device with memory of its own: a pool of that memory, and a stream for transfers."""

import contextlib
import functools
import os
import threading
from collections.abc import Iterator

from lanewise.drivers.base import GpuBackend, Memory, Stream
from lanewise.errors import DeviceError, DeviceMemoryError
from lanewise.runtime.schedule import lifetimes

_SMALLEST_BLOCK = 512
_LARGEST_STEP = 2**25
_MOST_IDLE_BYTES = 2**32


class Block:
    """One allocation on a GPU, which goes back when the last array or pending launch lets go of it."""

    __slots__ = ("exported", "gpu", "memory", "owner")

    def __init__(self, gpu: "Gpu", memory: Memory, owner: object = None) -> None:
        self.gpu = gpu
        self.memory = memory
        self.owner = owner
        """What keeps the memory alive, if it is another library's."""
        self.exported = False
        """Work that we know nothing of may still use it, so only the driver can tell when it is free."""

    @property
    def __array_interface__(self) -> dict[str, object]:
        """Makes the block the base of NumPy's views of its page-locked memory."""
        assert self.memory.host is not None
        return self.memory.host.__array_interface__

    def __del__(self) -> None:
        if self.owner is None:
            self.gpu.release(self.memory, reuse=not self.exported)


class Gpu:
    def __init__(self, backend: GpuBackend) -> None:
        self.backend = backend
        self.forked = False
        self._idle: dict[tuple[int, bool], list[Memory]] = {}
        """By size, and by whether it is page-locked host memory."""
        self._idle_bytes = 0
        self._idle_limit = min(_MOST_IDLE_BYTES, backend.info.global_memory // 16)
        self._pool_lock = threading.RLock()  # The garbage collector may release a block at any time.
        self._transfer_lock = threading.Lock()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=functools.partial(setattr, self, "forked", True))

    def check_process(self) -> None:
        if self.forked:
            raise DeviceError(
                f"{self.backend.info.id} cannot be used in a forked child, because the parent had started its driver; "
                'start workers with multiprocessing.get_context("spawn").'
            )

    def new_stream(self, profile: bool) -> Stream:
        self.check_process()
        return self.backend.new_stream(profile)

    def allocate(self, nbytes: int, page_locked: bool = False) -> Block:
        self.check_process()
        size = _size_class(nbytes)
        memory = self._take_idle(size, page_locked)
        if memory is None:
            lifetimes.sweep()  # Finished work may be all that holds some blocks.
            memory = self._take_idle(size, page_locked) or self._take_new(size, page_locked, nbytes)
        return Block(self, memory)

    def release(self, memory: Memory, reuse: bool) -> None:
        if self.forked:
            lifetimes.INHERITED.append(memory)
            return
        if not reuse or memory.nbytes > self._idle_limit:
            self.backend.free(memory)
            return
        with self._pool_lock:
            if self._idle_bytes + memory.nbytes > self._idle_limit:
                self._free_idle()
            self._idle_bytes += memory.nbytes
            self._idle.setdefault((memory.nbytes, memory.host is not None), []).append(memory)

    @contextlib.contextmanager
    def transfers(self) -> Iterator[Stream]:
        """A stream for uploads and downloads that no queue of this device asked for."""
        self.check_process()
        with self._transfer_lock:
            yield self._transfer_stream

    @functools.cached_property
    def _transfer_stream(self) -> Stream:
        return self.new_stream(profile=False)

    def _take_idle(self, size: int, page_locked: bool) -> Memory | None:
        with self._pool_lock:
            if not (blocks := self._idle.get((size, page_locked))):
                return None
            self._idle_bytes -= size
            return blocks.pop()

    def _take_new(self, size: int, page_locked: bool, nbytes: int) -> Memory:
        info = self.backend.info
        allocate = self.backend.allocate_host if page_locked else self.backend.allocate
        largest = self.backend.largest_allocation or info.global_memory
        if largest < nbytes <= info.global_memory:
            raise DeviceMemoryError(
                f"The driver of {info.id} allows one array at most {largest:,} bytes, and this one needs {nbytes:,}; "
                "split it into several."
            )
        if nbytes <= info.global_memory:
            with contextlib.suppress(DeviceMemoryError):
                return allocate(size)
            lifetimes.wait_for_device(self.backend)
            self._free_idle()
            with contextlib.suppress(DeviceMemoryError):
                return allocate(max(nbytes, 1))
        raise DeviceMemoryError(
            f"{info.id} has no room for {nbytes:,} bytes{' of page-locked memory' * page_locked} "
            f"(it has {info.global_memory:,} in all); free some arrays or use smaller ones."
        )

    def _free_idle(self) -> None:
        with self._pool_lock:
            idle, self._idle, self._idle_bytes = self._idle, {}, 0
        for blocks in idle.values():
            for memory in blocks:
                self.backend.free(memory)


def _size_class(nbytes: int) -> int:
    """Rounds up by at most an eighth, so that arrays of about one size take each other's blocks."""
    step = min(max(_SMALLEST_BLOCK, 1 << max(nbytes.bit_length() - 4, 0)), _LARGEST_STEP)
    return max(-(-nbytes // step), 1) * step
