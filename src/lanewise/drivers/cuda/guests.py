"""Launches on a framework's stream, for which Lanewise has no queue and no wait."""

import atexit
import sys
import threading
import traceback

import numpy as np

from lanewise.drivers.variants import fault_in
from lanewise.errors import KernelError

from .context import Context
from .stream import FAULT_BYTES, CudaStream, Spares


class Mailbox:
    """The one fault buffer of all such launches on a device. Its address never changes, so a graph may hold it."""

    def __init__(self, context: Context, spares: Spares) -> None:
        self._context, self._spares, self._memory = context, spares, context.allocate_host(FAULT_BYTES)
        assert self._memory.host is not None
        self.address, self._words = self._memory.address, self._memory.host.view(np.uint64)
        self._words[:] = 0
        self._claims, self._taking = self._words.data, threading.Lock()
        spares.stray_fault = self._take
        atexit.register(self._report)

    def stream(self, handle: int) -> CudaStream:
        return _GuestStream(self._context, self._spares, handle, self)

    def deliver(self) -> None:
        """Raises the first fault since the last one that was raised, if it has happened by now."""
        if self._claims[0] and (error := self._take()) is not None:
            raise error

    def _take(self) -> KernelError | None:
        if not self._claims[0]:
            return None
        with self._taking:
            self._context.release("cuCtxSynchronize")  # An item claims the buffer before it has filled it.
            error = fault_in(self._words)
            self._words[:] = 0
        if error is not None:
            error.add_note("This is the fault of an earlier lw.apply or lw.vectorize on the GPU.")
        return error

    def _report(self) -> None:
        self._context.release("cuCtxSynchronize")
        if (error := self._take()) is not None:
            print(f"lanewise: nobody collected this fault on {self._context.device_id}:", file=sys.stderr)
            traceback.print_exception(error)


class _GuestStream(CudaStream):
    def __init__(self, context: Context, spares: Spares, handle: int, mailbox: Mailbox) -> None:
        super().__init__(context, spares, handle)
        self._mailbox = mailbox

    def fault_buffer(self, ticket: int) -> int:
        return self._mailbox.address
