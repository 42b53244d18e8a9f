"""The keywords with which a launch combines what its items return. The library does the work."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypedDict

from lanewise.errors import ArgumentTypeError, LaunchError

from .device import Device

if TYPE_CHECKING:  # It loads LLVM.
    from .repeats import Launch


class Reducing(TypedDict, total=False):
    reduce: Callable[[Any, Any], object] | None
    initial: object
    into: object


class Library:
    """These give two functions of `library.launches`. The package sets them, since that is built on the runtime."""

    load: Callable[[], Callable[..., object]]
    load_first_launch: Callable[[], Callable[..., tuple["Launch", Device]]]


def asks_to_reduce(keywords: Reducing) -> bool:
    """It refuses any other keyword."""
    for name in keywords:
        if name not in Reducing.__optional_keys__:
            raise ArgumentTypeError(
                f"A launch has no option `{name}`, and a kernel's arguments are positional: pass them in the order of "
                "its parameters, without names."
            )
    if keywords.get("reduce") is not None:
        return True
    for name, value in keywords.items():
        if value is not None:
            raise LaunchError(f"{name}= belongs to a reduction: pass reduce= too, such as reduce=operator.add.")
    return False
