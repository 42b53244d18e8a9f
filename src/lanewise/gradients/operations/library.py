"""The library's calls that are linear in each array, whose derivatives are calls of the library too."""

from collections.abc import Callable, Sequence

import numpy as np

from lanewise.gradients.memory import moves
from lanewise.gradients.memory.blocks import Shadows
from lanewise.gradients.memory.stores import Window
from lanewise.gradients.scalars import node_of
from lanewise.language.ids import global_id
from lanewise.language.tracking import plain_number
from lanewise.library.gemm.interface import gemm
from lanewise.runtime.kernel.definition import kernel
from lanewise.runtime.launch import launch
from lanewise.runtime.memory.array import Array
from lanewise.runtime.memory.view import NumpyArray, Operand

from .base import Cotangents, Numbers, Operation


class Sums(Operation):
    """Sums or running sums. Its number is the plain initial value."""

    def __init__(
        self, out: Window, x: Window, call: Callable[..., object], transposed: Callable[[Array], Array]
    ) -> None:
        """`call` takes `x`, `out=` and `initial=`. `transposed` gives the cotangent of `x` from that of `out`."""
        super().__init__([out, x], reads=[1], writes=[0], tracks=[0], fills=True)
        self._call, self._transposed = call, transposed

    def again(self, arrays: Sequence[Array], numbers: Numbers) -> None:
        self._call(arrays[1], out=arrays[0], initial=numbers[0])

    def pull(self, sweep: Cotangents, needed: Sequence[Array], numbers: Numbers) -> None:
        self.add_to_shadow(sweep.shadows, 1, self._transposed(own := self.shadow(sweep.shadows, 0)))
        if not self.changes:
            moves.zero(own)

    def push_before(self, tangents: Shadows, arrays: Sequence[Operand], numbers: Numbers) -> None:
        self._call(self.shadow(tangents, 1), out=self.shadow(tangents, 0), initial=None)


@kernel
def _products(a: NumpyArray, b: NumpyArray) -> object:
    return a[global_id()] * b[global_id()]


@kernel
def _scale_and_add(c: NumpyArray, factor: np.generic, other: NumpyArray, weight: np.generic) -> None:
    own = global_id()
    c[own] = (factor * c[own] if factor else 0) + (weight * other[own] if weight else 0)


class Product(Operation):
    """`c = alpha * a @ b + beta * c`, of real matrices that are transposed already. Its numbers are alpha and beta."""

    def __init__(self, c: Window, a: Window, b: Window, alpha: object, beta: object, backend: str | None) -> None:
        has_a, has_b, has_alpha = a.store.shadow is not None, b.store.shadow is not None, node_of(alpha) is not None
        needs = [0] * (node_of(beta) is not None) + [1] * (has_b or has_alpha) + [2] * (has_a or has_alpha)
        reads = [0, 1, 2] if beta or 0 in needs else [1, 2]
        super().__init__([c, a, b], reads, [0], needs, tracks=[0], fills=0 not in reads)
        self._has, self._nodes, self._backend = (has_a, has_b), (node_of(alpha), node_of(beta)), backend

    def _gemm(self, a: Operand, b: Operand, c: Array | None, alpha: object, beta: object) -> Array:
        product: Array = gemm(a, b, c, alpha=plain_number(alpha), beta=plain_number(beta), backend=self._backend)
        return product

    def again(self, arrays: Sequence[Array], numbers: Numbers) -> None:
        self._gemm(arrays[1], arrays[2], arrays[0], *numbers)

    def pull(self, sweep: Cotangents, needed: Sequence[Array], numbers: Numbers) -> None:
        (alpha, beta), own = numbers, self.shadow(sweep.shadows, 0)
        arrays = dict(zip(self.needs, needed, strict=True))
        if self._has[0]:
            self._gemm(own, arrays[2].T, self.shadow(sweep.shadows, 1), alpha, 1)
        if self._has[1]:
            self._gemm(arrays[1].T, own, self.shadow(sweep.shadows, 2), alpha, 1)
        if node := self._nodes[0]:
            product = self._gemm(arrays[1], arrays[2], None, 1, 0)
            sweep.add(node, float(launch(_products, own.shape, own, product, reduce=np.add)))
        if node := self._nodes[1]:
            sweep.add(node, float(launch(_products, own.shape, own, arrays[0], reduce=np.add)))
        if not self.changes:
            launch(_scale_and_add, own.shape, own, own.dtype.type(plain_number(beta)), own, own.dtype.type(0))

    def push_before(self, tangents: Shadows, arrays: Sequence[Operand], numbers: Numbers) -> None:
        (c, a, b), (alpha, beta), own = arrays, numbers, self.shadow(tangents, 0)
        of_alpha, of_beta = (node.tangent if node else 0.0 for node in self._nodes)
        launch(_scale_and_add, own.shape, own, own.dtype.type(plain_number(beta)), c, own.dtype.type(of_beta))
        self._gemm(a, b, own, of_alpha, 1)
        if self._has[0]:
            self._gemm(self.shadow(tangents, 1), b, own, alpha, 1)
        if self._has[1]:
            self._gemm(a, self.shadow(tangents, 2), own, alpha, 1)
