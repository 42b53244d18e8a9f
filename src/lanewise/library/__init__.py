"""Calls on whole arrays: `vectorize`, reductions, scans, sorting and GEMM, written in the kernel language."""
