"""Which back ends a device has."""

from collections.abc import Callable, Iterator

from lanewise.errors import LaunchError
from lanewise.runtime.device import Device

from . import cublas, fortran
from .vendor import Vendor

OURS = "lanewise"
TINY_SIDE = 32
"""Up to here a product costs little more than its launch, and ours is launched faster than a vendor's."""
_VENDORS: dict[str, dict[str, Callable[[Device], Vendor | None]]] = {
    "cuda": {"cublas": cublas.load},
    "cpu": {"mkl": lambda _: fortran.load_mkl(), "scipy": lambda _: fortran.load_scipy()},
}
"""By the device's back end, best first. Each gives None if its library is not installed."""


def names_on(device: Device) -> Iterator[str]:
    """Best first, and lazily, since naming a library loads it."""
    yield from (name for name, load in _VENDORS.get(device.backend, {}).items() if load(device))
    yield OURS


def choose_vendor(device: Device, name: object, longest_side: int) -> Vendor | None:
    """None stands for our own kernels, which also take what is too large for a vendor's integers."""
    if name is None:
        name = OURS if longest_side <= TINY_SIDE else next(names_on(device))
    if isinstance(name, str):
        if name == OURS:
            return None
        load = _VENDORS.get(device.backend, {}).get(name)
        if vendor := load and load(device):
            return vendor if longest_side <= vendor.limit else None
    raise LaunchError(f"backend={name!r} is not on {device.id}; choose from {', '.join(map(repr, names_on(device)))}.")
