"""Random derivatives, compared with one tape of all the numbers that CPython computes.

- `kernels`, with `inside`: random kernels that take derivatives, or whose launches are differentiated.
- `chains`: random host functions over a few fixed kernels.
- `oracle`, `check`: the tape, which shares nothing with the compiler or with the host's record, and the comparison.
"""
