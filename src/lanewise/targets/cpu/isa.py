"""The instruction sets that the CPU back end writes for, and which of them this machine runs."""

import dataclasses
import functools
import sys
from dataclasses import dataclass

import llvmlite.binding as llvm

from lanewise.errors import DeviceError

TRIPLES = {
    ("linux", "x86_64"): "x86_64-unknown-linux-gnu",
    ("linux", "aarch64"): "aarch64-unknown-linux-gnu",
    ("darwin", "x86_64"): "x86_64-apple-macosx11.0",
    ("darwin", "aarch64"): "arm64-apple-macosx11.0",
    ("win32", "x86_64"): "x86_64-pc-windows-msvc-elf",  # Windows' conventions, in the format that LLVM loads best.
}


@dataclass(frozen=True)
class Isa:
    name: str
    processor: str
    features: frozenset[str]
    vector_bits: int
    registers: int
    serial: bool = False
    """One lane a gang: the baseline that speed-ups are measured against."""
    system: str = "linux"
    """As `sys.platform` names it."""
    divides_slowly: bool = False
    """Intel's divider is a quarter as wide as AVX-512. Elsewhere, a division beats a multiplication and its checks."""

    @property
    def triple(self) -> str:
        return TRIPLES[self.system, self.processor]

    def has(self, feature: str) -> bool:
        return feature in self.features

    @property
    def lanes(self) -> int:
        """Of 32 bits, in one register."""
        return 1 if self.serial else self.vector_bits // 32

    @property
    def feature_string(self) -> str:
        return ",".join(f"+{feature}" for feature in sorted(self.features))


_SSE4 = frozenset({"sse2", "ssse3", "sse4.1", "sse4.2", "popcnt", "cx16"})
_AVX2 = _SSE4 | {"avx", "avx2", "fma", "f16c", "bmi", "bmi2", "lzcnt"}
_AVX512 = _AVX2 | {"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"}
_VBMI = _AVX512 | {"avx512vbmi", "avx512vbmi2", "avx512vpopcntdq", "avx512bitalg"}

ALL = {
    isa.name: isa
    for isa in (
        Isa("avx512vbmi", "x86_64", _VBMI, 512, 32),
        Isa("avx512", "x86_64", _AVX512, 512, 32),
        Isa("avx2", "x86_64", _AVX2, 256, 16),
        Isa("sse4", "x86_64", _SSE4, 128, 16),
        Isa("neon", "aarch64", frozenset({"neon", "fp-armv8"}), 128, 32),
    )
}
"""Best first. Any of them can be compiled for on any machine."""


@functools.cache
def available() -> dict[str, Isa]:
    """Those that this machine runs, best first, and last "serial". Empty on a machine that is not supported."""
    processor = _processor()
    if (sys.platform, processor) not in TRIPLES or sys.maxsize < 2**32:
        return {}
    usable = [dataclasses.replace(isa, system=sys.platform) for isa in ALL.values() if isa.processor == processor]
    if processor == "x86_64":
        present = {name for name, enabled in llvm.get_host_cpu_features().items() if enabled}
        is_intel = "sse4a" not in present
        usable = [
            dataclasses.replace(isa, divides_slowly=is_intel and isa.has("avx512f"))
            for isa in usable
            if isa.features <= present
        ]
    usable += [dataclasses.replace(isa, name="serial", serial=True) for isa in usable[:1]]
    return {isa.name: isa for isa in usable}


def chosen(name: str | None = None) -> Isa:
    """The one of this name, or the best."""
    if not available():
        raise DeviceError(
            "compiled kernels need 64-bit Python on x86-64 with SSE4.2 (Linux, macOS or Windows) or on AArch64 (Linux "
            f'or macOS), but this is {llvm.get_host_cpu_name()} ({_processor()}) on {sys.platform}; use device="debug".'
        )
    if name and name not in available():
        raise DeviceError(f"This processor does not run {name!r}; choose from {', '.join(available())}.")
    return available()[name or next(iter(available()))]


def _processor() -> str:
    """Of this process, which may be an emulated one."""
    name: str = llvm.get_process_triple().partition("-")[0]
    return "aarch64" if name == "arm64" else name
