"""Work that native code does on the host: one launch of linked code, or a graph's launches in turn."""

import ctypes
import functools
import itertools
import math
import struct
from collections.abc import Sequence
from dataclasses import dataclass

from lanewise.drivers.base import ArrayAt, CFunction, PlanAt, Replay, Turn, Variant, Work

from . import native, pool
from .native import records

_Execute = ctypes.PYFUNCTYPE(ctypes.c_int32, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)
_Replay = ctypes.PYFUNCTYPE(ctypes.c_int32, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64, ctypes.c_void_p)
_ARGUMENTS = 16


class CpuVariant(Variant):
    """Linked code, and the pool that runs it."""

    def __init__(self, code: records.Code, threads: int, owner: object = None) -> None:
        super().__init__(on_gpu=False)
        self.plan, self.code, self.pool = code.plan, ctypes.addressof(code), pool.pool_address(threads)
        self.is_bounded, self._held = code.bounded, (code, owner)

    def prepare(self, parcel: bytes, arrays: Sequence[object] = (), arguments: Sequence[object] = ()) -> Work:
        return _Launch(self, parcel, arguments)


@dataclass(slots=True)
class _Launch:
    variant: CpuVariant
    cells: bytes
    holds: object

    def __call__(self, turn: Turn) -> None:
        stop = None if turn.stop is None else ctypes.addressof(turn.stop)
        _conclude(_functions()[0](self.variant.code, self.variant.pool, self.cells, stop))


class _Stretch:
    """Launches that follow each other."""

    def __init__(self, launches: Sequence[_Launch]) -> None:
        self._launches = launches
        entries = (records.Launch(each.variant.code, each.variant.pool, each.cells) for each in launches)
        self._records = (records.Launch * len(launches))(*entries)

    def __call__(self, turn: Turn, times: int = 1) -> None:
        stop = ctypes.c_int() if turn.stop is None else turn.stop
        _conclude(_functions()[1](self._records, len(self._records), times, ctypes.addressof(stop)))


class CpuReplay(Replay):
    """It enters Python only for work that is no launch, such as a copy from a GPU."""

    def __init__(self, works: Sequence[Work]) -> None:
        super().__init__(works)
        launches = [work for work in self.works if isinstance(work, _Launch)]
        if len(launches) == len(self.works):
            self.cycles = sum(map(_cycles, launches))
        runs = [list(run) for _, run in itertools.groupby(self.works, type)]
        self.works = [work for run in runs for work in ([_Stretch(run)] if type(run[0]) is _Launch else run)]  # type: ignore[arg-type]

    def run(self, times: int, turn: Turn) -> None:
        if len(self.works) == 1 and isinstance(self.works[0], _Stretch):
            self.works[0](turn, times)
        else:
            super().run(times, turn)


def plan_for(plan: int, cells: bytes) -> tuple[int, int] | None:
    """The tasks and cycles of a launch, if the `@plan` at this address accepts it."""
    result = (ctypes.c_int64 * 2)()
    return (result[0], result[1]) if PlanAt(plan)(cells, result) else None


def function_call(function: CFunction, addresses: Sequence[int]) -> Work:
    """`addresses` are those of the arrays that its arguments name."""
    copies = {given: ctypes.create_string_buffer(given) for given in function.arguments if isinstance(given, bytes)}
    words = [
        addresses[given.index]
        if isinstance(given, ArrayAt)
        else given
        if isinstance(given, int)
        else ctypes.addressof(copies[given])
        for given in function.arguments
    ]
    cells = struct.pack(f"{1 + _ARGUMENTS}q", function.address, *words, *[0] * (_ARGUMENTS - len(words)))
    return _Launch(_function_variant(), cells, copies)


@functools.cache
def _function_variant() -> CpuVariant:
    return CpuVariant(records.Code(native.symbols()["plan_function"], native.symbols()["run_function"]), threads=1)


def _cycles(launch: _Launch) -> float:
    plan = plan_for(launch.variant.plan, launch.cells)
    return plan[1] + records.CYCLES_FOR_A_LAUNCH if plan and launch.variant.is_bounded else math.inf


def _conclude(outcome: int) -> None:
    if outcome == records.CANCELLED:
        raise KeyboardInterrupt


@functools.cache
def _functions() -> tuple["ctypes._CFunctionType", "ctypes._CFunctionType"]:
    """`execute` and `replay` of job.ll. They raise what stopped the work."""
    return _Execute(native.symbols()["execute"]), _Replay(native.symbols()["replay"])
