"""The contract between a kernel's generated code and the launcher that runs it.

A module defines two functions. `slots` points to one 64-bit cell for each `Slot`, with the value in its low bytes.

    i32 @plan(ptr slots, ptr plan)
        Gives 0 if this variant's assumptions do not hold for the launch. Otherwise it gives 1 and writes two i64: the
        number of tasks, and an estimate of the cycles that they take in all, capped at 2**62.
    i32 @run(ptr slots, i64 first, i64 last, ptr worker)
        Runs tasks first..last-1, which are independent of all others. It gives 0, or 1 if it stopped early, after it
        reported a fault or was told to by `poll`. Each call has some set-up, so long runs of tasks are cheaper.

`worker` points to the running thread's record, which starts with four pointers:

    i32 poll(ptr worker)
        Called from long loops, every few million cycles at most. It gives nonzero if the launch must stop.
    void report(ptr worker, i64 index, ptr words, i64 count)
        Called for one item's failed `check` or `print`, which is `CpuModule.reports[index]`, with the words of its
        arguments (`ir.messages`), a check's condition left out.
    scratch
        `CpuModule.scratch_bytes` of this thread's own memory, aligned to 64 bytes, with any contents at first.
    void finish(ptr slots, ptr worker)
        Null at first. If `run` sets it, the thread calls it after its last tasks of the launch, even if that stopped.
"""

from collections.abc import Callable
from dataclasses import dataclass

from lanewise.ir import Function, Op, Site


@dataclass(frozen=True)
class CpuModule:
    text: str
    """LLVM IR."""
    reports: list[Op]
    scratch_bytes: int
    bounded: bool
    """The estimate of `plan` is an upper bound, so a small launch may run without giving up the GIL."""
    function: Function
    """The optimised IR, for `explain`."""
    schedule: str
    notes: Callable[[], list[tuple[Site, str]]]
