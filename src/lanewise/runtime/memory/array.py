"""`lw.Array`: the host's access to it, which waits for its pending work."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, Self, cast

import numpy as np
from numpy.typing import DTypeLike

from lanewise.errors import LaunchError
from lanewise.language.derivatives import stop_gradient
from lanewise.language.tracking import TRACES, Rules, is_tracked, watching
from lanewise.runtime.device import Device
from lanewise.runtime.display import html_table
from lanewise.runtime.interop import exports
from lanewise.runtime.schedule.queue import blocking_queue
from lanewise.runtime.schedule.worker import ORDER

from . import casting, layout, strided
from .allocation import Kind
from .copies import Number
from .view import NumpyArray, View, element_type, overlap

_EDGE_ITEMS = 3
_MOST_SHOWN = 1000


class Array(View):
    """An array in a device's memory, page-locked host memory or shared memory. Work on it is ordered by itself."""

    __module__ = "lanewise"
    __slots__ = ()

    @property
    def native(self) -> Any:
        """A `cuda.core.Buffer` or `pyopencl.Buffer`; a NumPy view on the host; None if it is "shared". It waits."""
        return exports.native(self._to_read())

    def to_numpy(self) -> NumpyArray:
        """A copy on the host, once the work that writes the array is over."""
        return exports.to_numpy(self._to_read())

    def copy(self) -> "Array":
        """A new array with the same values, device and kind of memory. It waits, and so does `astype`."""
        return self.astype(self._dtype)

    def astype(self, dtype: DTypeLike, *, copy: bool = True) -> "Array":
        """A copy whose elements are converted as a kernel's casts convert them."""
        wanted = casting.settled(self._dtype, element_type(dtype))
        if wanted == self._dtype and not copy:
            return self
        result = Array._new(self._shape, wanted, self.device, self.memory, exports.order_of(self))
        if wanted == self._dtype:
            blocking_queue(self.device).copy(result, self._to_read()).wait()
        else:
            casting.cast(blocking_queue(self.device), result, self._to_read())
        return result

    def view(self, dtype: DTypeLike | None = None) -> Self:
        """The same memory as another type. Another size of element changes the last axis."""
        wanted = self._dtype if dtype is None else element_type(dtype)
        return self._view(0, *casting.viewed(self, wanted), wanted)

    @contextlib.contextmanager
    def host(self) -> Iterator[NumpyArray]:
        """A writable NumPy view for the length of a `with` block, in which nothing else may use the array."""
        allocation = self._to_read()._allocation
        for trace in watching():  # It may have to copy the array, which it cannot once that is open.
            trace.note_use((), [allocation])
        with ORDER:
            if allocation.host is None and any(overlap(self, cast(View, other)) for other in allocation.opened):
                raise LaunchError("This array is open in a `with array.host()` block already; use that block's view.")
            allocation.opened, allocation.is_quiet, allocation.keeper = (*allocation.opened, self), False, None
        try:
            exports.settle(self, opens=True)
            if allocation.host is not None:
                yield self._on_host().view()
            else:
                yield from self._mirrored()
        finally:
            with ORDER:
                opened = list(allocation.opened)
                opened.remove(self)
                allocation.opened = tuple(opened)
                allocation.forget_settled()

    def _mirrored(self) -> Iterator[NumpyArray]:
        gpu = self.device._gpu
        assert gpu is not None
        mirror = np.empty(self.shape, self.dtype, exports.order_of(self))
        with gpu.transfers() as stream:
            strided.download(stream, self.device, mirror, self)
        mirror.flags.writeable = not self._readonly
        try:
            yield mirror.view()
        finally:
            if not self._readonly:
                with gpu.transfers() as stream:
                    strided.upload(stream, self.device, self, mirror)

    def __len__(self) -> int:
        if not self._shape:
            raise TypeError("An array of no dimensions has no length.")
        return self._shape[0]

    def __bool__(self) -> bool:
        return bool(stop_gradient(self).to_numpy() if is_tracked(self) else self.to_numpy())

    def __iter__(self) -> Iterator[Any]:
        is_plain_vector = self.ndim == 1 and not is_tracked(self)
        return iter(self.to_numpy()) if is_plain_vector else map(self.__getitem__, range(len(self)))

    def __getitem__(self, key: object) -> Any:
        """A view; or, with an integer for every axis, that element as a NumPy scalar."""
        allocation, tracked = self._allocation, TRACES and is_tracked(self)
        if type(key) is int and allocation.is_quiet and allocation.is_free and not (tracked or allocation.lender):
            if len(self._shape) == 1 and -self._shape[0] <= key < self._shape[0] and allocation.host is not None:
                if not self._dtype.names:  # A structured element would be a view.
                    return self._to_read()._on_host()[key]
        view, parts = self._part(key), key if isinstance(key, tuple) else (key,)
        if view._shape or any(part is Ellipsis or isinstance(part, str) for part in parts):
            return view
        if tracked:
            return Rules.load().element(view)
        element = view.to_numpy()
        element.flags.writeable = False  # A structured one would take a store, and lose it.
        return element[()]

    def _part(self, key: object) -> Self:
        if not (isinstance(key, str) and (fields := self._dtype.fields)):
            return self._view(*layout.index(self, key))
        if key not in fields:
            raise LaunchError(f"This array has no field {key!r}; use one of {self._dtype.names}.")
        element_type(fields[key][0].base, f"The dtype of the field {key!r}")
        return self._field(*fields[key][:2])

    def __setitem__(self, key: object, value: object) -> None:
        """Converts and broadcasts as NumPy does, and waits."""
        target = self._part(key)
        if TRACES and is_tracked(value):
            Rules.load().assign(target, value)
            return
        queue = blocking_queue(self.device)
        source = queue._adopt(value, "value")
        if source is None and np.isscalar(value):
            queue.fill(target, cast(Number, value)).wait()
            return
        if source is None or (source.shape, source.dtype) != (target.shape, target.dtype):
            given = exports.to_numpy(source) if isinstance(source, View) else value if source is None else source
            source = np.empty(target.shape, target.dtype)
            try:
                source[...] = given
            except (TypeError, ValueError, OverflowError) as error:
                raise LaunchError(f"The value does not fit {target.dtype} of shape {target.shape}: {error}") from None
        queue.copy(target, source).wait()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NumpyArray:
        if exports.can_share_with_host(self) and not copy:
            return np.asarray(exports.share_with_host(self._to_read()), dtype, copy=copy)
        if copy is False:
            raise LaunchError(f'"{self.memory}" memory of {self.device.id} gives NumPy only copies; drop copy=False.')
        return np.asarray(self.to_numpy(), dtype)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        return exports.to_dlpack(self._to_read(), stream, max_version, dl_device, copy)

    def __dlpack_device__(self) -> tuple[int, int]:
        return exports.dlpack_device(self)

    @property
    def __cuda_array_interface__(self) -> dict[str, object]:
        return exports.cuda_array_interface(self._to_read())

    def __reduce__(self) -> tuple[Callable[..., "Array"], tuple[object, ...]]:
        return _restore, (self.to_numpy(), self.device, self.memory)

    def __repr__(self) -> str:
        """It never waits, so it leaves the values out."""
        return f"<lanewise.Array shape={self.shape} dtype={self.dtype} device={self.device.id} memory={self.memory}>"

    def _repr_html_(self) -> str:
        fields = {name: getattr(self, name) for name in ("shape", "dtype", "strides", "nbytes", "memory")}
        return html_table("lanewise.Array", fields | {"device": f"{self.device.id}: {self.device.name}"}, self._text())

    def _text(self) -> str:
        """The values as NumPy shows them, of which it fetches only the corners. It neither waits nor raises a fault."""
        if is_tracked(self):
            return "(tracked: lw.stop_gradient gives the values)"
        allocation = self._allocation
        pending = list(allocation.uses.items())
        is_held = allocation.opened or allocation.captures
        if is_held or not all(line.is_done(ticket) and line.is_settled(ticket) for line, ticket in pending):
            return "(in use: to_numpy() waits for the values)"
        if self.size <= _MOST_SHOWN:
            return np.array2string(self.to_numpy())
        # A long axis becomes its two ends, each of one item more than NumPy shows, so that it still prints "...".
        kept = _EDGE_ITEMS + 1
        shape: list[int] = []
        strides: list[int] = []
        for length, stride in zip(self.shape, self.strides, strict=True):
            shape += (2, kept) if length > 2 * kept else (1, length)
            strides += (max(length - kept, 0) * stride, stride)
        corners = self._view(0, tuple(shape), tuple(strides)).to_numpy()
        summary = corners.reshape([min(length, 2 * kept) for length in self.shape])
        return np.array2string(summary, threshold=0, edgeitems=_EDGE_ITEMS)

    def _to_read(self) -> Self:
        if self._allocation.captures:
            raise LaunchError(
                "A capture has recorded work on this array and has not run it, so the host cannot use its values; "
                "do that after the `with queue.capture()` block and a replay."
            )
        return self


def _restore(values: NumpyArray, device: Device, memory: Kind) -> Array:
    array = Array._new(values.shape, values.dtype, device, memory, exports.order_of(values))
    blocking_queue(device).copy(array, values).wait()
    return array
