"""A launch as a pure function, and as a native operation of PyTorch and JAX.

`recognition` finds the `Operation` that a call means, and `operation` runs it, both ways, on any `Machine`. The
packages `pytorch` and `jax` supply those, and neither is imported until one of its arrays arrives.
"""
