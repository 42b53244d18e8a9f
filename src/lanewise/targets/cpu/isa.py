"""The instruction sets that the CPU back end writes for, and which of them this machine runs."""

import dataclasses
import functools
from dataclasses import dataclass

import llvmlite.binding as llvm


@dataclass(frozen=True)
class Isa:
    name: str
    triple: str
    cpu: str
    features: frozenset[str]
    vector_bits: int
    registers: int
    serial: bool = False
    """One lane a gang: the baseline that speed-ups are measured against."""

    def has(self, feature: str) -> bool:
        return feature in self.features

    @property
    def lanes(self) -> int:
        """Of 32 bits, in one register."""
        return 1 if self.serial else self.vector_bits // 32

    @property
    def feature_string(self) -> str:
        return ",".join(f"+{feature}" for feature in sorted(self.features))


_SSE4 = frozenset({"sse2", "ssse3", "sse4.1", "sse4.2", "popcnt"})
_AVX2 = _SSE4 | {"avx", "avx2", "fma", "f16c", "bmi", "bmi2", "lzcnt"}
_AVX512 = _AVX2 | {"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"}
_VBMI = _AVX512 | {"avx512vbmi", "avx512vbmi2", "avx512vpopcntdq", "avx512bitalg"}
_X86 = "x86_64-unknown-linux-gnu"

ALL = {
    isa.name: isa
    for isa in (
        Isa("avx512vbmi", _X86, "x86-64", _VBMI, 512, 32),
        Isa("avx512", _X86, "x86-64", _AVX512, 512, 32),
        Isa("avx2", _X86, "x86-64", _AVX2, 256, 16),
        Isa("sse4", _X86, "x86-64", _SSE4, 128, 16),
        Isa("neon", "aarch64-unknown-linux-gnu", "generic", frozenset({"neon", "fp-armv8"}), 128, 32),
    )
}
"""Best first. Any of them can be compiled for on any machine."""


@functools.cache
def available() -> dict[str, Isa]:
    """Those that this machine runs, best first, and last "serial". Empty on a processor that is not supported."""
    triple = llvm.get_process_triple()
    if triple.startswith(("aarch64", "arm64")):
        usable = [ALL["neon"]]
    else:
        present = {name for name, enabled in llvm.get_host_cpu_features().items() if enabled}
        usable = [isa for isa in ALL.values() if isa.features <= present]
    usable += [dataclasses.replace(isa, name="serial", serial=True) for isa in usable[:1]]
    return {isa.name: dataclasses.replace(isa, triple=triple) for isa in usable}
