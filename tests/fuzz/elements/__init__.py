"""Kernels on structured arrays whose fields are numbers, times and `bfloat16`, in any byte order and alignment."""
