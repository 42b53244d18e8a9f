"""CUDA C to a cubin. It needs no GPU. A cubin loads on any driver of its CUDA release, which PTX does not."""

from collections.abc import Sequence

from cuda.bindings import nvrtc

from lanewise.targets import cache

from . import versions


class BuildError(Exception):
    """Its text is the compiler's log."""


def cached_cubin(source: str, options: Sequence[str], architecture: str) -> bytes:
    key = [source, *options, architecture, str(versions.of_nvrtc())]
    return cache.cached("cuda", key, lambda: compile_source(source.encode(), options, architecture))


def compile_source(
    source: bytes, options: Sequence[str], architecture: str, name: str = "kernel.cu", output: str = "CUBIN"
) -> bytes:
    """`output` is "CUBIN" or "PTX"."""
    versions.check_architecture(architecture)
    _, program = nvrtc.nvrtcCreateProgram(source, name.encode(), 0, [], [])
    try:
        flags = [flag.encode() for flag in (f"--gpu-architecture={architecture}", *options)]
        (result,) = nvrtc.nvrtcCompileProgram(program, len(flags), flags)
        if result:
            raise BuildError(_fetch(program, "ProgramLog").rstrip(b"\0").decode(errors="replace") or result.name)
        return _fetch(program, output)
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _fetch(program: nvrtc.nvrtcProgram, what: str) -> bytes:
    _, size = getattr(nvrtc, f"nvrtcGet{what}Size")(program)
    buffer = bytearray(size)
    getattr(nvrtc, f"nvrtcGet{what}")(program, buffer)
    return bytes(buffer)
