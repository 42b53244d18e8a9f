"""One printer of C for GPUs, with a dialect for CUDA and one for OpenCL."""

from .generator import generate
from .kernel import FAULT_WORDS, GEOMETRY, PRINT_WORDS, GpuKernel, Parameter
from .limits import Limits

__all__ = ["FAULT_WORDS", "GEOMETRY", "PRINT_WORDS", "GpuKernel", "Limits", "Parameter", "generate"]
