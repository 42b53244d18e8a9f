"""The sizes past which a kernel is refused. docs/language.md states them."""

MAX_OPERATIONS = 200_000
"""After inlining and unrolling. A call, and an item of an unrolled tuple, each count as one."""
MAX_CALL_DEPTH = 100
MAX_NESTING = 120
"""Of branches and loops, after inlining."""
MAX_PRIVATE_BYTES = 256 * 1024
MAX_LOCAL_BYTES = 1 << 30
"""For one array. Every device has a lower limit, which the launch checks."""
MAX_CONSTANT_BITS = 1 << 17
