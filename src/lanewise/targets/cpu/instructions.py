"""Whether this processor's gather and scatter instructions beat an access for each lane.

They do on most of Intel's, and not on AMD's, nor under the microcode against Downfall, which a virtual machine may
hide. So they are timed, once for each kind of processor.
"""

import ctypes
import functools
import time

import llvmlite.binding as llvm
import numpy as np

from lanewise.targets import cache

from . import jit
from .assembler import Assembler
from .isa import Isa, available

_CELLS = 4096


class Instructions:
    def __init__(self, isa: Isa, forced: tuple[str, ...]) -> None:
        self._isa, self.forced = isa, forced

    def pay(self, access: str) -> bool:
        """For "gather" or "scatter"."""
        if "scalar gathers" in self.forced or not self._isa.has("avx2" if access == "gather" else "avx512f"):
            return False
        return "gather instructions" in self.forced or _is_faster(self._isa, access)


@functools.cache
def _is_faster(isa: Isa, access: str) -> bool:
    if isa not in available().values() or isa.serial:
        return False

    def measure() -> bytes:
        text = _loop(isa, access, "instruction") + _loop(isa, access, "lanes")
        library = jit.load(jit.emit_object(text, isa, lambda module, machine: None), ("instruction", "lanes"))
        places, cells = np.random.default_rng(0).integers(0, _CELLS, _CELLS, np.int32), np.zeros(2 * _CELLS, np.int32)
        best = {"instruction": np.inf, "lanes": np.inf}
        for name in list(best) * 20:
            loop, start = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)(library[name]), time.perf_counter()
            loop(places.ctypes.data, cells.ctypes.data)
            best[name] = min(best[name], time.perf_counter() - start)
        return bytes([best["instruction"] < best["lanes"]])

    return cache.cached("timing", [*jit.target_key(isa), llvm.get_host_cpu_name(), access], measure) == b"\1"


def _loop(isa: Isa, access: str, name: str) -> str:
    asm, lanes = Assembler({}), isa.lanes
    vector, everywhere = f"<{lanes} x i32>", f"<{lanes} x i1> splat (i1 true)"
    with asm.count(0, 16), asm.count(0, _CELLS, lanes) as first:
        places = asm.let(f"getelementptr i32, ptr %places, i64 {first}")
        result = offsets = asm.let(f"load volatile {vector}, ptr {places}, align 4")
        pointers = f"<{lanes} x ptr> align 4 {asm.let(f'getelementptr i32, ptr %cells, {vector} {offsets}')}"
        if name == "lanes":
            for lane in range(lanes):
                place = asm.let(f"load volatile i32, ptr {asm.let(f'getelementptr i32, ptr {places}, i64 {lane}')}")
                cell = asm.let(f"getelementptr i32, ptr %cells, i32 {place}")
                if access == "scatter":
                    asm.do(f"store i32 {asm.let(f'load volatile i32, ptr {places}')}, ptr {cell}")
                else:
                    result = asm.let(
                        f"insertelement {vector} {result}, i32 {asm.let(f'load i32, ptr {cell}')}, i32 {lane}"
                    )
        elif access == "scatter":
            asm.call("void", f"llvm.masked.scatter.v{lanes}i32.v{lanes}p0", f"{vector} {offsets}", pointers, everywhere)
        else:
            arguments = pointers, everywhere, f"{vector} zeroinitializer"
            result = asm.call(vector, f"llvm.masked.gather.v{lanes}i32.v{lanes}p0", *arguments)
        asm.do(
            f"store volatile {vector} {result}, ptr {asm.let(f'getelementptr i32, ptr %cells, i64 {_CELLS}')}, align 4"
        )
    asm.do("ret void")
    attributes = f'"min-legal-vector-width"="{isa.vector_bits}" "target-features"="{isa.feature_string},+fast-gather"'
    return (
        asm.define(f"void @{name}(ptr %places, ptr %cells) nounwind {attributes}")
        + "\n".join(asm.declarations.values())
        + "\n"
    )
