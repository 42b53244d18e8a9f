"""Pickles a kernel with all that it calls, so that a worker needs neither its notebook nor its script."""

import functools
import sys

from lanewise.errors import LaunchError

from . import by_value, twins
from .definition import Kernel, Origin

_PYTHON = "{}.{}".format(*sys.version_info)


def pack(kernel: Kernel) -> tuple[str, bytes]:
    """The arguments for `unpack`."""
    packer = by_value.Packer()
    packer.add(kernel)
    packer.add([(original, twins.identify(original)) for original in packer.copied])
    return _PYTHON, packer.file.getvalue()


@functools.lru_cache(maxsize=64)  # A worker gets the same kernel with each task, and should translate it once.
def unpack(python: str, payload: bytes) -> Kernel:
    if python != _PYTHON:
        raise LaunchError(
            f"This kernel was pickled by Python {python}, and this is {_PYTHON}: use one version for both."
        )
    unpacker = by_value.Unpacker(payload)
    kernel, copies = unpacker.take(), unpacker.take()
    others = [(copy, identity) for copy, identity in copies if copy is not kernel.__wrapped__]
    return Kernel(Origin(kernel.__wrapped__, {}, twins.Twins(others).localise if others else None), kernel._options)
