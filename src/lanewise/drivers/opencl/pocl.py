"""What PoCL does not say about itself: the size of its stacks, and a processor that its 3.0 wheel has no name for.

LLVM 14 calls one such as AMD's Zen 5 "generic", which Clang then refuses as a target, so that no program builds. That
release has no setting for the name, and keeps it only in the device's record.
"""

import ctypes
import platform
import struct
import sys
from typing import Any

_UNKNOWN, _BASELINE = b"generic\0", b"x86-64\0"
_SMALLEST_STACK, _UNLIMITED_STACK = 2**19, 2**21
_NAME_FIELD = 640
"""Where `llvm_cpu` lies in the wheel's `struct _cl_device_id`."""


def stack_bytes() -> int:
    """A group's private arrays lie on the stack of one thread, which has the system's default size."""
    if sys.platform != "linux":
        return _SMALLEST_STACK
    import resource

    limit, _ = resource.getrlimit(resource.RLIMIT_STACK)
    return _UNLIMITED_STACK if limit == resource.RLIM_INFINITY else limit


def name_processor(device: Any) -> None:
    """Call it on a PyOpenCL device before the first build. It leaves any other driver, and a known processor, alone."""
    is_wheel = device.platform.version.startswith("OpenCL 3.0 PoCL 3.0-rc2  Linux, Release, RELOC, LLVM 14.0.6")
    if not is_wheel or platform.machine() != "x86_64":
        return
    (name,) = struct.unpack("P", ctypes.string_at(device.int_ptr + _NAME_FIELD, 8))
    if ctypes.string_at(name) + b"\0" == _UNKNOWN:
        ctypes.memmove(name, _BASELINE, len(_BASELINE))
