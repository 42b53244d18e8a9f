"""One printer of C for GPUs, with a dialect for CUDA and one for OpenCL.

`pipeline` runs the passes, some of which live here since only GPUs need them. `generator` then settles a `Plan`, which
`printer` turns into the source of a `GpuKernel`, and `parcel` into the host's part of each launch.
"""

from .generator import generate
from .kernel import FAULT_WORDS, GEOMETRY, PRINT_WORDS, GpuKernel, Parameter
from .limits import Limits

__all__ = ["FAULT_WORDS", "GEOMETRY", "PRINT_WORDS", "GpuKernel", "Limits", "Parameter", "generate"]
