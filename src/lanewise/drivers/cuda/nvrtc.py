"""CUDA C to a cubin. It needs no GPU. A cubin loads on any driver of its CUDA release, which PTX does not."""

from collections.abc import Sequence
from typing import Any

from cuda.bindings import nvrtc

from lanewise.errors import DeviceError
from lanewise.targets import cache


class BuildError(Exception):
    """Its text is the compiler's log."""


def cached_cubin(source: str, options: Sequence[str], architecture: str) -> bytes:
    key = [source, *options, architecture, _version()]
    return cache.cached("cuda", key, lambda: compile_source(source.encode(), options, architecture))


def compile_source(
    source: bytes, options: Sequence[str], architecture: str, name: str = "kernel.cu", output: str = "CUBIN"
) -> bytes:
    """`output` is "CUBIN" or "PTX"."""
    if int(architecture.removeprefix("sm_")) not in _version_and_architectures()[1]:
        raise DeviceError(f"NVRTC {_version()} does not compile for this GPU ({architecture}); use its OpenCL device.")
    _, program = nvrtc.nvrtcCreateProgram(source, name.encode(), 0, [], [])
    try:
        flags = [flag.encode() for flag in (f"--gpu-architecture={architecture}", *options)]
        (result,) = nvrtc.nvrtcCompileProgram(program, len(flags), flags)
        if result:
            raise BuildError(_fetch(program, "ProgramLog").rstrip(b"\0").decode(errors="replace") or result.name)
        return _fetch(program, output)
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _fetch(program: Any, what: str) -> bytes:
    _, size = getattr(nvrtc, f"nvrtcGet{what}Size")(program)
    buffer = bytearray(size)
    getattr(nvrtc, f"nvrtcGet{what}")(program, buffer)
    return bytes(buffer)


def _version() -> str:
    return _version_and_architectures()[0]


def _version_and_architectures() -> tuple[str, list[int]]:
    try:
        _, major, minor = nvrtc.nvrtcVersion()
    except RuntimeError:
        raise DeviceError('NVRTC is not installed; run pip install "lanewise[cuda]".') from None
    return f"{major}.{minor}", nvrtc.nvrtcGetSupportedArchs()[1]
