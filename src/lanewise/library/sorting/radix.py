"""Sorts long lines a byte at a time, from the least significant.

A pass counts the digits in each tile of a line, works out from those counts where each tile's keys go, and moves them
there in order. `strips` has the kernels for a CPU, and `tiles` those for a GPU.
"""

import numpy as np

from lanewise import language as lw
from lanewise.library.arguments import Element, Elements
from lanewise.library.kernels.values import line_of, places_below, unravel
from lanewise.runtime.job import Job, Operand
from lanewise.runtime.kernel.definition import kernel

from .keys import Coding, digit_count, key_of
from .strips import Strips
from .tiles import Tiles, fit_tiles

_SURVEYORS, _SURVEYED = {"cpu": 32, "gpu": 256}, 2**14
"""A group's items, and its keys."""


def run_radix(job: Job, coding: Coding, gives_places: bool, x: Operand, out: Operand) -> None:
    digits = _digits_that_matter(job, coding, x)
    length, lines = x.shape[-1], x.size // x.shape[-1]
    if not digits:
        job.launch(_leave_in_order, (lines, length), gives_places, out, x)
        return
    index = np.dtype(np.int32 if length < 2**31 else np.int64)
    mover = (Tiles if fit_tiles(job.device) else Strips)(job, coding, x, index)
    shape = x.shape if x.ndim == 1 else (lines, length)
    targets: list[tuple[Operand | None, Operand | None]]
    if gives_places:
        spares = [(job.scratch(k, shape, x.dtype), job.scratch(k + 2, shape, index)) for k in range(len(digits[1:3]))]
        targets = [*(spares[k % 2] for k in range(len(digits) - 1)), (None, out)]
    else:
        spare = job.scratch(0, shape, x.dtype) if len(digits) > 1 else out
        targets = [((out, spare)[k % 2], None) for k in reversed(range(len(digits)))]
    for digit, (keys, places), target in zip(digits, [(x, None), *targets], targets, strict=False):
        assert keys is not None
        mover.move(digit, keys, places, *target)


def _digits_that_matter(job: Job, coding: Coding, x: Operand) -> list[int]:
    """A call that waits anyway looks first whether the lines are in order, and which bytes never differ."""
    digits = list(range(digit_count(coding)))
    if not job.waits or coding.kind == "c":
        return digits
    findings, group, tiles = (
        job.zeros(3, np.dtype(np.uint32)),
        _SURVEYORS[job.device.kind],
        -(-x.shape[-1] // _SURVEYED),
    )
    job.launch(_survey, x.size // x.shape[-1] * tiles * group, coding, tiles, findings, x, group_size=group)
    low, high, descends = job.read(findings).tolist()
    return [digit for digit in digits if descends and (high << 32 | low) >> 8 * digit & 255]


@kernel(checked=False)
def _survey(coding: lw.Const[Coding], tiles: int, findings: Elements, lines: Elements) -> None:
    line, tile = unravel(lw.group_id(0), (0, tiles))
    x = line_of(lines, line)[tile * _SURVEYED : (tile + 1) * _SURVEYED + 1]

    def look(place: int, changes: Element, descends: bool) -> tuple[Element, bool]:
        key, following = key_of(x[place], coding), key_of(x[place + 1], coding)
        return changes | key ^ following, descends | (following < key)

    changes, descends = places_below(max(len(x) - 1, 0), look, coding.word.type(0), False)
    changes, descends = lw.group.reduce(changes, np.bitwise_or), lw.group.any(descends)
    if lw.local_id(0) == 0:
        lw.atomic.or_(findings, 0, np.uint32(changes))
        lw.atomic.or_(findings, 1, np.uint32(np.uint64(changes) >> 32))
        lw.atomic.or_(findings, 2, np.uint32(descends))


@kernel(checked=False)
def _leave_in_order(gives_places: lw.Const[bool], outs: Elements, lines: Elements) -> None:
    line, place = lw.global_id()
    line_of(outs, line)[place] = place if gives_places else line_of(lines, line)[place]
