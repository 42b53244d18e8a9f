"""Which items of a kernel without groups make up a gang."""

from dataclasses import dataclass

from lanewise.analysis.shapes import OneLane, Shapes, along_axis, in_patch
from lanewise.ir import Function


@dataclass(frozen=True)
class Lanes:
    axis: int
    width: int
    across: int | None = None
    """If set, the gang is a nearly square *patch*, with its rows along this axis."""
    run: int | None = None
    """If set, no gang passes a multiple of this many ids."""

    @property
    def height(self) -> int:
        return 1 if self.across is None else 1 << (self.width.bit_length() - 1) // 2

    @property
    def length(self) -> int:
        """Along `axis`."""
        return self.width // self.height

    def offsets(self) -> dict[int, list[int]]:
        """For a patch: how far each lane's ids are from those of lane 0."""
        if self.across is None:
            return {}
        rows, columns = zip(*(divmod(lane, self.length) for lane in range(self.width)), strict=True)
        return {self.across: list(rows), self.axis: list(columns)}

    def shapes(self, function: Function) -> Shapes:
        return OneLane(function) if self.width == 1 else self.neighbours(function)

    def neighbours(self, function: Function) -> Shapes:
        """The shapes that the items would have side by side, even if they run one at a time."""
        if self.across is None:
            return along_axis(function, self.axis, self.run)
        return in_patch(function, (self.across, self.axis))

    def __str__(self) -> str:
        if self.width == 1:
            return "1 work-item"
        return f"{self.width} work-items" + f" ({self.height} by {self.length})" * (self.height > 1)
