"""`np.linalg`. Each factorisation has one core function, of one matrix of floats, whose name ends in `_of_matrix`.

The cores' indexes depend only on the sides, never on the data, so a small matrix stays in registers.
"""

from . import elimination, householder, jacobi, norms  # noqa: F401 - each registers its own
