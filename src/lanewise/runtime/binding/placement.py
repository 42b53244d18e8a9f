"""Gives the arrays of one task a place where its device can work on them.

On a GPU, host memory that the device cannot reach is *staged*: copied in before the work, and back if it is written.
"""

from dataclasses import dataclass, field

import numpy as np

from lanewise.drivers.base import Turn, Work
from lanewise.errors import LaunchError
from lanewise.runtime.device import Device
from lanewise.runtime.memory import layout, transfers
from lanewise.runtime.memory.allocation import Allocation
from lanewise.runtime.memory.view import NumpyArray, Operand, Uses, View, address_of, numpy_at
from lanewise.runtime.schedule.task import Task
from lanewise.runtime.schedule.timeline import Timeline

_WIDEST_ELEMENT = 16


def is_staged(array: Operand, device: Device) -> bool:
    return device._gpu is not None and not (isinstance(array, View) and array._allocation.is_reached_by(device._gpu))


def check_recordable(timeline: Timeline | None, uses: Uses) -> None:
    if timeline is not None and timeline.recording is not None and timeline.gpu is not None:
        for name, array, _ in uses:
            if not isinstance(array, View) or array.memory == "shared":
                where, kind = timeline.progress.name, '"shared" memory' if isinstance(array, View) else "a NumPy array"
                raise LaunchError(
                    f"Argument `{name}` is {kind}, which a graph on {where} cannot hold; before the capture, copy it "
                    f'with lw.asarray(array, device="{where}").'
                )


def check_reach(name: str, array: Operand, device: Device) -> None:
    """Refuses "device" memory of another device."""
    if isinstance(array, View) and array.memory == "device":
        home = array.device
        if home.id != device.id:
            raise LaunchError(
                f'Argument `{name}` is "device" memory of {home.id}, but this runs on {device.id}; copy it with '
                f'lw.asarray(array, device="{device.id}"), or make it with memory="shared".'
            )
        if home._gpu is not device._gpu:
            raise LaunchError(
                f"Argument `{name}` belongs to another OpenCL context than the adopted queue; make that queue in the "
                f'context of lw.Queue("{device.id}").native, or make the array with memory="shared".'
            )


def on_host(array: Operand) -> NumpyArray:
    """A view of its own, so that the user may reshape theirs while the work is pending."""
    return array._on_host() if isinstance(array, View) else array.view()


def allocations(uses: Uses) -> tuple[list[Allocation], list[Allocation]]:
    """Those that are only read, and those that are written."""
    reads: list[Allocation] = []
    writes: list[Allocation] = []
    for _, array, written in uses:
        if isinstance(array, View):
            (writes if written else reads).append(array._allocation)
    return reads, writes


@dataclass
class _Span:
    """Host arrays whose extents overlap. They are staged as one, so that they overlap on the device too."""

    start: int
    stop: int
    members: dict[int, NumpyArray] = field(default_factory=dict)


class Placement:
    """The arrays of one task on a GPU."""

    def __init__(self, device: Device, uses: Uses, keep_strides: bool = False) -> None:
        assert device._gpu is not None
        self._device, self._gpu, self._uses = device, device._gpu, uses
        self._gpu.check_process()
        self._uploads: list[tuple[View, NumpyArray]] = []
        views: dict[int, View] = {}
        staged: dict[int, NumpyArray] = {}
        for position, (name, array, _) in enumerate(uses):
            if isinstance(array, View) and not is_staged(array, device):
                views[position] = array
            else:
                check_reach(name, array, device)
                staged[position] = on_host(array)
        for span in _spans(staged) if staged else ():
            views |= self._stage(span, keep_strides)
        self._downloads = [(array, views[position]) for position, array in staged.items() if uses[position][2]]
        self.views = tuple(views[position] for position in range(len(uses)))

    def task(self, work: Work, blocks: bool) -> Task:
        reads, writes = allocations(self._uses)
        if not self._uploads:
            return Task(work, reads, writes, self._gpu, blocks)

        def run(turn: Turn) -> None:
            assert turn.stream is not None
            for view, array in self._uploads:
                transfers.upload(turn.stream, self._gpu, view, array)
            work(turn)
            turn.stream.mark().wait()  # Unlike a download's own wait, a signal ends this one.
            for array, view in self._downloads:
                transfers.download(turn.stream, self._gpu, array, view)

        return Task(run, reads, writes, self._gpu)

    def _stage(self, span: _Span, keep_strides: bool) -> dict[int, View]:
        (position, first), *others = span.members.items()
        if not others and (first.size == 0 or (not keep_strides and span.stop - span.start > 2 * first.nbytes)):
            packed = View._new(first.shape, first.dtype, self._device)
            self._uploads.append((packed, first))
            return {position: packed}
        # A written array goes in too: the kernel may write only some of it.
        count, padding = span.stop - span.start, span.start % _WIDEST_ELEMENT if others else 0
        whole = View._new((padding + count,), np.dtype(np.uint8), self._device)._view(padding, (count,), (1,))
        self._uploads.append((whole, numpy_at(span.start, (count,), (1,), whole.dtype, True, span.members)))
        return {
            position: whole._view(address_of(array) - span.start, array.shape, array.strides, array.dtype)
            for position, array in span.members.items()
        }


def _spans(arrays: dict[int, NumpyArray]) -> list[_Span]:
    extents = []
    for position, array in arrays.items():
        low, count = layout.extent(array)
        extents.append((address_of(array) + low if count else 0, count, position))
    spans: list[_Span] = []
    for start, count, position in sorted(extents):
        if not spans or start >= spans[-1].stop:
            spans.append(_Span(start, start))
        spans[-1].stop = max(spans[-1].stop, start + count)
        spans[-1].members[position] = arrays[position]
    return spans
