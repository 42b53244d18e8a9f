"""Lets the tests use PoCL's 3.0 wheel on a processor that it has no name for. Each process of theirs imports this.

LLVM 14 calls one such as AMD's Zen 5 "generic", which Clang then refuses as a target, so that no program builds. That
release has no setting for the name, and keeps it only in the device's record.
"""

import contextlib
import ctypes
import sys

_WHEEL = "OpenCL 3.0 PoCL 3.0-rc2  Linux, Release, RELOC, LLVM 14.0.6"
_NAME_FIELD = 640
"""Where `llvm_cpu` lies in the wheel's `struct _cl_device_id`."""


def rename_processor(unknown=b"generic", known=b"x86-64"):
    import pyopencl as cl

    with contextlib.suppress(cl.Error):
        for platform in cl.get_platforms():
            for device in platform.get_devices() if platform.version.startswith(_WHEEL) else ():
                name = ctypes.c_void_p.from_address(device.int_ptr + _NAME_FIELD).value
                if ctypes.string_at(name) == unknown:
                    ctypes.memmove(name, known + b"\0", len(known) + 1)


class BeforeOpenCl:
    """It finds no module. It only waits until Lanewise looks for OpenCL's devices, since that starts their drivers."""

    @staticmethod
    def find_spec(name, *_):
        if name == "lanewise.drivers.opencl.device":
            rename_processor()


sys.meta_path.insert(0, BeforeOpenCl)
