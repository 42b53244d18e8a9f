"""What code generation needs to know of a device: its sizes, its abilities and its quirks."""

import math
from dataclasses import dataclass

WARP = 32


@dataclass(frozen=True)
class Limits:
    name: str = "the device"
    """Its id, for messages."""
    max_group_size: int = 1024
    cluster: int = 1
    """How many such blocks can run as one group, which only a pass may ask for."""
    local_memory: int = 48 * 1024
    """Bytes for one group. On CUDA, the most that a kernel can opt in to."""
    private_memory: int | None = None
    """Bytes for the private arrays of one group together, on a device that would crash with more."""
    float64: bool = True
    atomics64: bool = True
    subnormals: bool = True
    rounds_division: bool = True
    """It can round `float32` division and square root correctly."""
    sub_group_sizes: tuple[int, ...] = ()
    """OpenCL only: the sizes that `cl_intel_subgroups` and `cl_intel_required_subgroup_size` offer."""
    free_barriers: bool = True
    """Its compiler copes with barriers in branches and loops, which PoCL's default method does not."""
    unrolls_barriers: bool = True
    """Where it does not, its compiler has given one pass of such a loop the addresses of another."""
    fence: str = "nvidia"
    """Which of the dialect's fences reaches other groups: NVIDIA's, or that of "CL2.0" or "CL3.0". Empty for none."""
    nvidia_compiler: bool = True
    """Its compiler has the faults that `hazards` lists."""
    items_in_lanes: bool = False
    """It is a CPU whose compiler puts neighbouring threads in vector lanes, so a tile would turn loads into gathers."""
    compute_units: int = 1

    @property
    def exact(self) -> bool:
        return self.rounds_division and self.subnormals

    def blocks_of(self, group_size: tuple[int, ...] | None) -> int:
        return math.ceil(math.prod(group_size or ()) / self.max_group_size)
