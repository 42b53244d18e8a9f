"""Calls on whole arrays: `vectorize`, reductions, scans, sorting and GEMM, written in the kernel language.

`kernels`, `sorting` and `gemm` have the kernels, and the rest checks calls and plans their launches. Beyond what users
have, it needs a `runtime.job.Job` for each call, and `runtime.kernel.wrapping` for kernels that call a user's.
"""
