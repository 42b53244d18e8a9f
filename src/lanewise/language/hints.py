"""The types with which the language's functions are annotated."""

from collections.abc import Sequence
from typing import Any, Protocol, SupportsIndex, TypeAlias, TypeVar

import numpy as np

Number: TypeAlias = Any
"""A number whose type follows from the operands' by NumPy's rules, which a type checker cannot work out."""
RealNumber: TypeAlias = float | np.floating | np.integer | np.bool_
Shared = TypeVar("Shared")
"""What items hand to each other: a number, a small array, or a tuple or a record of them."""


class Elements(Protocol):
    """An array as a kernel has it, whichever library it came from."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, index: Any, /) -> Number: ...

    def __setitem__(self, index: Any, value: Number, /) -> None: ...

    def __len__(self) -> int: ...


Operand: TypeAlias = RealNumber | complex | Elements | Sequence[RealNumber]
Index: TypeAlias = SupportsIndex | slice | Elements | tuple[SupportsIndex | slice | Elements, ...]
