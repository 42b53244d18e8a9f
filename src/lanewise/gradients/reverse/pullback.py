"""A finished record, which takes cotangents of the results to gradients of the inputs."""

from collections.abc import Iterable
from typing import cast

from lanewise.gradients.calls import Ends, Floats, Number
from lanewise.gradients.conversions import as_array, as_number, paired
from lanewise.gradients.memory.blocks import Pool
from lanewise.gradients.memory.stores import Shadow
from lanewise.gradients.refusals import refuse_nesting
from lanewise.gradients.trace import hidden
from lanewise.language.tracking import is_tracked
from lanewise.runtime.device import Device
from lanewise.runtime.memory.array import Array
from lanewise.runtime.schedule.queue import blocking_queue

from .checkpoints import Replay, Schedule
from .sweep import Sweep
from .tape import Tape

_WHAT = "The cotangent"


class Record:
    def __init__(self, tape: Tape, inputs: Ends, results: Ends) -> None:
        """It raises if the cap is too small."""
        self._steps, self._inputs, self._results = tape.steps, inputs, results
        self._schedule = None if tape.has_all else Schedule(tape.steps, tape.cap, tape.kept)

    def pull(self, cotangent: object, states: Pool, shadows: Pool) -> tuple[object, ...]:
        if is_tracked(cotangent):
            refuse_nesting()
        return hidden(self._pull, cotangent, states, Sweep(shadows))

    def _pull(self, cotangent: object, states: Pool, sweep: Sweep) -> tuple[object, ...]:
        try:
            pairs = paired(self._results.structure, cotangent, _WHAT)
            for end, (_, given) in zip(self._results.ends, pairs, strict=True):
                if end is not None and given is not None:
                    _seed(sweep, end, given)
            if self._schedule is None:
                sweep.pull_all(reversed(self._steps))
            else:
                Replay(self._schedule, states, sweep).run()
            gradients = {id(end): _gradient(sweep, end) for end in self._inputs.ends if end is not None}
            _wait(shadow.room.device for shadow in sweep.shadows.blocks)
            return tuple(self._inputs.filled(lambda end: _given(end, gradients[id(end)])))
        finally:
            sweep.clear()


def _seed(sweep: Sweep, end: Number | Floats, given: object) -> None:
    if isinstance(end, Number):
        number = as_number(given, _WHAT)
        if end.node is not None:
            sweep.add(end.node, number)
    else:
        array = as_array(given, end.layout.shape, end.layout.dtype, _WHAT)
        if end.shadow is not None:
            sweep.shadows.add(end.shadow, end.layout, array)


def _gradient(sweep: Sweep, end: Number | Floats) -> Array | float:
    if isinstance(end, Floats):
        gradient = sweep.shadows.view(end.shadow, end.layout)
        sweep.pool.lend(sweep.shadows.blocks[cast(Shadow, end.shadow)])
        return gradient
    assert end.node is not None
    return sweep.take(end.node)


def _given(end: Number | Floats, gradient: Array | float) -> object:
    return end.give(cast(Array, gradient)) if isinstance(end, Floats) else end.kind(gradient)


def _wait(devices: Iterable[Device]) -> None:
    """For the faults of the pass, if there are any."""
    for device in set(devices):
        blocking_queue(device).wait()
