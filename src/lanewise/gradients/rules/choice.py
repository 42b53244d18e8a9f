"""Chooses the trace that follows a piece of work."""

import threading
from collections.abc import Iterable, Sequence
from typing import cast

from lanewise.gradients.refusals import STOP, refuse, refuse_nesting
from lanewise.gradients.trace import Trace
from lanewise.language.tracking import TRACES
from lanewise.runtime.memory.view import View
from lanewise.runtime.schedule.queue import Queue

_TRACES = cast(list[Trace], TRACES)


def trace_of(values: Sequence[object]) -> Trace | None:
    """The one that tracks any of them."""
    found = [trace for trace in _TRACES.copy() if any(map(trace.tracks, values))]
    if len(found) > 1:
        refuse_nesting()
    return found[0] if found else None


def trace_for(values: Sequence[object], written: Iterable[object], queue: Queue | None) -> Trace | None:
    """The one that tracks any of the values, else this thread's innermost. The others hear of the writes."""
    traces, thread = _TRACES.copy(), threading.get_ident()
    if queue is not None and queue._timeline.recording is not None:
        if trace_of(values) is not None:
            refuse("A graph cannot hold a tracked value", f"queue the work with no capture, or {STOP}")
        return None
    chosen = traces[0] if len(traces) == 1 and traces[0].thread == thread else _among(traces, values, thread)
    for array in written:
        if isinstance(array, View):
            for trace in traces:
                if trace is not chosen:
                    trace.note_use((), [array._allocation])
                elif id(array._allocation) in trace.loans.open:
                    trace.end_loans([id(array._allocation)])
    return chosen


def _among(traces: list[Trace], values: Sequence[object], thread: int) -> Trace | None:
    return trace_of(values) or next((trace for trace in reversed(traces) if trace.thread == thread), None)
