"""One call of `gemm`, and the check that its matrices fit each other."""

from typing import Any, NamedTuple

from lanewise.errors import LaunchError

_TRANSPOSES = ("N", "T", "C")


class Product(NamedTuple):
    """c = alpha * op(a) @ op(b) + beta * c. The scalars have the matrices' type."""

    a: Any
    b: Any
    c: Any
    alpha: Any
    beta: Any
    trans_a: str
    trans_b: str

    @property
    def k(self) -> int:
        return _oriented(self.a, self.trans_a)[1]

    @property
    def longest_side(self) -> int:
        return int(max(*self.c.shape, self.k))

    @property
    def is_trivial(self) -> bool:
        """There is nothing to add to c. As in a BLAS, a and b are then not read."""
        return bool(self.alpha == 0 or self.k == 0 or self.c.size == 0)


def result_shape(a: Any, b: Any, c: Any, trans_a: Any, trans_b: Any) -> tuple[int, int]:
    """Raises `LaunchError` unless these make a product. `c` may be None."""
    for name, trans in (("trans_a", trans_a), ("trans_b", trans_b)):
        if not (isinstance(trans, str) and trans in _TRANSPOSES):
            raise LaunchError(f'{name}={trans!r} must be "N", "T" or "C".')
    if a.dtype.char not in "fdFD":
        raise LaunchError(f"a has dtype {a.dtype}, but gemm takes float32, float64, complex64 or complex128.")
    for name, matrix in (("a", a), ("b", b), ("c", c)):
        if matrix is not None and matrix.ndim != 2:
            raise LaunchError(f"{name} has shape {matrix.shape}, but gemm takes 2-D arrays; reshape it.")
        if matrix is not None and matrix.dtype != a.dtype:
            raise LaunchError(f"{name} has dtype {matrix.dtype} and a has {a.dtype}; convert one of them.")
    (m, k), (rows, n) = _oriented(a, trans_a), _oriented(b, trans_b)
    if k != rows:
        raise LaunchError(
            f"a has shape {a.shape} and b has shape {b.shape}: with trans_a={trans_a!r} and trans_b={trans_b!r}, "
            f"{k} columns would meet {rows} rows, and these must be equal."
        )
    if c is not None and c.shape != (m, n):
        raise LaunchError(f"c has shape {c.shape}, but must have the product's shape, {(m, n)}.")
    return m, n


def _oriented(matrix: Any, trans: str) -> tuple[int, int]:
    rows, columns = matrix.shape
    return (rows, columns) if trans == "N" else (columns, rows)
