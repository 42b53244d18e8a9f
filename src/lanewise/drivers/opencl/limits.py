"""An OpenCL device's `Limits`: what it reports, and what its driver's row in `QUIRKS` corrects."""

import ctypes
import dataclasses
import sys
from typing import Any

import pyopencl as cl

from lanewise.targets.c import Limits

_SUB_GROUP_SIZES_INTEL = 0x4108
_MOST_IN_A_GROUP = 1024
_SMALLEST_STACK, _UNLIMITED_STACK = 2**19, 2**21


def _stack_bytes() -> int:
    """The system's default for a thread."""
    if sys.platform != "linux":
        return _SMALLEST_STACK
    import resource

    limit, _ = resource.getrlimit(resource.RLIMIT_STACK)
    return _UNLIMITED_STACK if limit == resource.RLIM_INFINITY else limit


QUIRKS: dict[str, dict[str, Any]] = {
    "NVIDIA CUDA": {"nvidia_compiler": True, "fence": "nvidia", "unrolls_barriers": False},
    "Intel(R) OpenCL": {"items_in_lanes": True},
    # It miscompiles barriers in branches, and a sub-group's operations are barriers to it. A group's private arrays lie
    # on the stack of one thread.
    "Portable Computing Language": {
        "free_barriers": False,
        "sub_group_sizes": (),
        "private_memory": _stack_bytes() // 2,
    },
}
"""Fields of `Limits`, by the platform's name."""


def limits_of(device: cl.Device, name: str) -> Limits:
    extensions = set(device.extensions.split())
    has_sub_groups = {"cl_intel_subgroups", "cl_intel_required_subgroup_size"} <= extensions
    reported = Limits(
        name=name,
        max_group_size=min(device.max_work_group_size, device.max_work_item_sizes[0], _MOST_IN_A_GROUP),
        local_memory=device.local_mem_size,
        float64="cl_khr_fp64" in extensions,
        atomics64="cl_khr_int64_base_atomics" in extensions,
        subnormals=bool(device.single_fp_config & cl.device_fp_config.DENORM),
        rounds_division=bool(device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT),
        fence=_fence_version(device),
        nvidia_compiler=False,
        sub_group_sizes=_intel_sub_group_sizes(device) if has_sub_groups else (),
        compute_units=device.max_compute_units,
    )
    return dataclasses.replace(reported, **QUIRKS.get(device.platform.name.strip(), {}))


def _fence_version(device: cl.Device) -> str:
    """The version of OpenCL C in which a fence can order memory for the whole device, if there is one."""
    if device.version.startswith("OpenCL 3"):
        features = {feature.name for feature in device.opencl_c_features}
        if {"__opencl_c_atomic_scope_device", "__opencl_c_atomic_order_seq_cst"} <= features:
            return "CL3.0"
    return "CL2.0" if device.opencl_c_version.startswith("OpenCL C 2") else ""


def _intel_sub_group_sizes(device: cl.Device) -> tuple[int, ...]:
    """PyOpenCL does not know this query, so it goes to the OpenCL library that PyOpenCL is linked with."""
    library = ctypes.CDLL("OpenCL" if sys.platform == "win32" else cl._cl.__file__)
    sizes = (ctypes.c_size_t * 16)()
    capacity = ctypes.c_size_t(ctypes.sizeof(sizes))
    library.clGetDeviceInfo(ctypes.c_void_p(device.int_ptr), _SUB_GROUP_SIZES_INTEL, capacity, sizes, None)
    return tuple(size for size in (4, 8, 16, 32) if size in sizes)
