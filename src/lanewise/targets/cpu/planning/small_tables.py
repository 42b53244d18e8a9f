"""Which buffers are small enough to be read from registers."""

import numpy as np

from lanewise.analysis.access import constant_buffers
from lanewise.analysis.safety import extent
from lanewise.analysis.speculation import Assumptions
from lanewise.ir import Buffer, Function, Space
from lanewise.ir.bounds import Bound
from lanewise.targets.cpu.isa import Isa
from lanewise.transforms.scalar.layout import is_large


class SmallTables:
    def __init__(self, function: Function, assumptions: Assumptions, isa: Isa) -> None:
        self.function, self.assumptions, self.isa = function, assumptions, isa
        self.constant = constant_buffers(function)
        self.cells: dict[Buffer, Bound] = {}
        """How many cells of an argument are copied."""
        self._sizes: dict[Buffer, int] = {}

    def size(self, buffer: Buffer, together: int = 1) -> int:
        """A power of two of bytes that holds it, or 0 if gathering is quicker, for this many cells side by side."""
        if buffer not in self._sizes:
            self._sizes[buffer] = self._measure(buffer)
        shared = 2 if together > 1 and buffer.type.size > 1 else 1
        return self._sizes[buffer] if self._sizes[buffer] * shared <= self._most_bytes(buffer) else 0

    def _most_bytes(self, buffer: Buffer) -> int:
        if self.isa.serial or buffer.type.size > 4 or buffer.space is Space.PRIVATE:
            return 0
        if self.isa.has("avx512f"):
            return 1024
        return 256 if buffer.type.size == 1 else 128 if self.isa.has("avx2") else 0

    def _measure(self, buffer: Buffer) -> int:
        assumptions, function, limit = self.assumptions, self.function, self._most_bytes(buffer)
        if buffer.data is not None:
            return one_period(buffer.data).nbytes
        if buffer.space is not Space.ARGUMENT:
            return _power_of_two(buffer.length) * buffer.type.size
        span = extent(function, assumptions, buffer) if buffer in self.constant else None
        if span is None or not limit:
            return 0
        cells = span[1] + 1
        size = max(_power_of_two(max(assumptions.values(cells))) * buffer.type.size, 64)
        if not assumptions.worthwhile(is_large(function, assumptions), limit - cells * buffer.type.size):
            return 0
        self.cells[buffer] = cells
        return size if assumptions.suppose(span[0], size - cells * buffer.type.size) else 0


def _power_of_two(count: int) -> int:
    return 1 << max(count - 1, 0).bit_length()


def one_period(data: np.ndarray) -> np.ndarray:
    """The shortest power of two of cells that a table repeats, padded if it does not."""
    cells = data.ravel().view(f"u{data.itemsize}")
    period = 1
    while period < len(cells) and (cells[period:] != cells[:-period]).any():
        period *= 2
    return np.resize(cells, period)
