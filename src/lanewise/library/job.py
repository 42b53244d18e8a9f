"""Where one call of the library runs: its queue, its arrays and its scratch memory."""

import threading
import weakref
from collections.abc import Hashable
from typing import Any

import numpy as np

from lanewise.errors import LaunchError
from lanewise.runtime.binding.placement import check_reach
from lanewise.runtime.dispatch import queue_for
from lanewise.runtime.memory.allocation import Kind
from lanewise.runtime.memory.array import Array
from lanewise.runtime.memory.creation import empty
from lanewise.runtime.memory.view import element_type
from lanewise.runtime.schedule.queue import Queue

_MOST_KEPT = 32
_kept: weakref.WeakKeyDictionary[Queue, dict[Hashable, Array]] = weakref.WeakKeyDictionary()


class Job:
    """Runs on the caller's queue if there is one, else where the arrays live. Only the last array may be None."""

    def __init__(self, queue: Queue | None, **arrays: Any) -> None:
        if queue is not None and not isinstance(queue, Queue):
            raise LaunchError(f"queue={queue!r} must be an lw.Queue or None.")
        *self._inputs, output = arrays.values()
        self._waits = queue is None
        self._queue = queue_for(self._inputs if output is None else arrays.values()) if queue is None else queue
        self.device = self._queue._device
        self.launch = self._queue.launch
        self.copy = self._queue.copy
        self.run_native = self._queue._run_native
        self.fill = self._queue.fill
        *input_names, output_name = arrays
        self.arrays: list[Any] = list(map(self._adopt, input_names, self._inputs))
        """Each as a NumPy array or an `lw.Array`."""
        self.arrays.append(None if output is None else self._adopt(output_name, output))

    def _adopt(self, name: str, value: Any) -> Any:
        array = self._queue._array(value, name)
        check_reach(name, array, self.device)
        if isinstance(array, np.ndarray):
            element_type(array.dtype, f"The dtype of `{name}`")
            if not array.flags.aligned:
                raise LaunchError(f"Argument `{name}` is not aligned for {array.dtype}; pass a copy.")
        return array

    def empty(self, shape: Any, dtype: np.dtype[Any], order: str = "C") -> Array:
        return empty(shape, dtype, device=self.device, order=order)

    def small_scratch(self, role: str, count: int, dtype: np.dtype[Any], memory: Kind = "device") -> Array:
        """The same array as for this thread's last call on this queue: a launch on known arrays starts much sooner."""
        kept, key = _kept.setdefault(self._queue, {}), (threading.get_ident(), role, count, dtype, memory)
        if (array := kept.get(key)) is None:
            if len(kept) >= _MOST_KEPT:
                kept.clear()
            array = kept[key] = empty(count, dtype, device=self.device, memory=memory)
        return array

    def new_output(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
        """An array of the inputs' kind."""
        if all(isinstance(value, np.ndarray) for value in self._inputs):
            return np.empty(shape, dtype)
        is_shared = any(isinstance(value, Array) and value.memory == "shared" for value in self._inputs)
        return empty(shape, dtype, device=self.device, memory="shared" if is_shared else "device")

    def read(self, scratch: Array) -> Any:
        """The first element of scratch in "host" memory. Only this queue writes it, so one wait is enough."""
        self._queue.wait()
        return scratch._on_host()[0]

    def finish(self) -> None:
        if self._waits:
            self._queue.wait()
