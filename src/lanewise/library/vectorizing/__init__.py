"""`lw.vectorize`: `planning` turns a call into a launch, from shapes and types alone, and `running` runs that.

`applying` makes it an operation of PyTorch or JAX instead.
"""
