"""What the CUDA and OpenCL drivers receive: C source, and how to launch it and read its reports.

A kernel reports through two buffers of 64-bit words. The driver zeroes word 0 of each before a launch, and gives the
words to `GpuKernel.fault` or `GpuKernel.printed` after it. If word 0 is still zero, there is nothing to read.

    fault   `FAULT_WORDS` words. The first item to fault claims word 0 with its report's number, counted from 1, plus
            its tag, and writes the report's values behind it.
    print   `PRINT_WORDS` words. Word 0 counts the words taken behind it, by records of a report's number and its
            values. The first record that does not fit writes 0 for its number.
"""

import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import numpy.typing as npt

from lanewise.errors import KernelError
from lanewise.ir import Function, Op, Site
from lanewise.ir.messages import MAX_REPORTED_VALUES
from lanewise.targets.call import CELL_BYTES

FAULT_WORDS = 1 + MAX_REPORTED_VALUES
PRINT_WORDS = 1 << 20

GEOMETRY = struct.Struct("6I")
"""The count of blocks and the size of a block, each as x, y and z. OpenCL's global size is their product."""


@dataclass(frozen=True)
class Parameter:
    """One parameter of the entry function.

    array    The argument whose address is slot `index`: on CUDA that address, on OpenCL its buffer.
    offset   OpenCL only, after each array: the bytes from the start of that buffer to element zero.
    slot     The low bytes of cell `index` of the parcel.
    table    A device copy of `data`, which the kernel only reads.
    scratch  `index` bytes that all launches of the variant share, which start as `data` if there is any.
    fault    The fault buffer.
    tag      What the kernel adds to the number of its fault.
    print    The print buffer.
    """

    role: Literal["array", "offset", "slot", "table", "scratch", "fault", "tag", "print"]
    dtype: np.dtype[np.generic]
    """The type that is passed; `uint64` for a pointer."""
    index: int = -1
    data: npt.NDArray[np.generic] | None = field(default=None, compare=False)


@dataclass(frozen=True)
class GpuKernel:
    """One variant of a kernel. The binary depends on `source`, `options` and the device alone."""

    source: str
    entry: str
    options: tuple[str, ...]
    """For NVRTC, which needs an architecture too, or for the OpenCL compiler."""
    parameters: tuple[Parameter, ...]
    plan: str
    """What the host runs at each launch; see `parcel`."""
    dynamic_local_bytes: int
    """CUDA only: the launch's dynamic shared memory. If it is not 0, the function must opt in to that much."""
    cluster: int
    """CUDA only: the blocks of a group."""
    reports: tuple[Op, ...]
    function: Function
    """The optimised IR, for `explain`."""
    notes: Callable[[], list[tuple[Site, str]]]
    """Gives `explain`'s notes."""
    schedule: str
    """What a thread does, in words."""

    @property
    def parcel_bytes(self) -> int:
        return len(self.function.slots) * CELL_BYTES + GEOMETRY.size

    def fault(self, words: Sequence[int]) -> KernelError:
        """The error in a fault buffer, with the tag taken off."""
        check = self.reports[words[0] - 1]
        return check.fault.error(check.site, self.function.signature.id_count, words[1 : len(check.args)])

    def printed(self, words: Sequence[int]) -> str:
        """The text in a print buffer, of which the first `1 + words[0]` words are enough."""
        end = 1 + words[0]
        pieces = []
        position = 1
        while position < min(end, PRINT_WORDS) and words[position]:
            report = self.reports[words[position] - 1]
            first, position = position + 1, position + 1 + len(report.args)
            pieces.append(report.message.render(words[first:position]))
        if position < end or end >= PRINT_WORDS:
            pieces.append("[lanewise: this launch filled the print buffer, and the rest of its output is left out]\n")
        return "".join(pieces)
