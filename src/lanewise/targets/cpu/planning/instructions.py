"""Whether this processor's gather and scatter instructions beat an access for each lane.

They do on most of Intel's, and not on AMD's, nor under the microcode against Downfall, which a virtual machine may
hide. So they are timed, once for each kind of processor.
"""

import ctypes
import functools
import math
import time

import llvmlite.binding as llvm
import numpy as np

from lanewise.targets import cache
from lanewise.targets.cpu import jit
from lanewise.targets.cpu.isa import Isa, available
from lanewise.targets.cpu.writing.assembler import Assembler

_CELLS, _PLACES = 4096, 1 << 16


class Instructions:
    def __init__(self, isa: Isa, forced: tuple[str, ...]) -> None:
        self._isa, self.forced = isa, forced

    def pay(self, access: str) -> bool:
        """For "gather" or "scatter"."""
        if "scalar gathers" in self.forced or not self._isa.has("avx2" if access == "gather" else "avx512f"):
            return False
        return "gather instructions" in self.forced or _time_ratio(self._isa, access) < 1


@functools.cache
def _time_ratio(isa: Isa, access: str) -> float:
    if isa not in available().values() or isa.serial:
        return math.inf

    def measure() -> bytes:
        declarations: dict[str, str] = {}
        loops = {name: _loop(Assembler(declarations), isa, access, name) for name in ("instruction", "lanes")}
        text = "\n".join([*loops.values(), *declarations.values()])
        library = jit.load(jit.emit_object(text, isa, lambda module, machine: None), loops)
        places, cells = np.random.default_rng(0).integers(64, _CELLS, _PLACES, np.int32), np.zeros(_CELLS, np.int32)
        best = dict.fromkeys(loops, math.inf)
        for name in list(loops) * 20:
            loop, start = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)(library[name]), time.perf_counter()
            loop(places.ctypes.data, cells.ctypes.data)
            best[name] = min(best[name], time.perf_counter() - start)
        return str(best["instruction"] / best["lanes"]).encode()

    return float(cache.cached("ratio", [*jit.target_key(isa), llvm.get_host_cpu_name(), access], measure))


def _loop(asm: Assembler, isa: Isa, access: str, name: str) -> str:
    """Random gathers for all lanes, or scatters for about half of them, as a divergent branch leaves."""
    lanes = isa.lanes
    vector, flags = f"<{lanes} x i32>", f"<{lanes} x i1>"

    def cell(lane: object) -> str:
        place = asm.let(f"load volatile i32, ptr {asm.let(f'getelementptr i32, ptr {places}, i64 {lane}')}")
        return asm.let(f"getelementptr i32, ptr %cells, i32 {place}")

    with asm.count(0, _PLACES, lanes) as first:
        places = asm.let(f"getelementptr i32, ptr %places, i64 {first}")
        result = offsets = asm.let(f"load volatile {vector}, ptr {places}, align 4")
        pointers = f"<{lanes} x ptr> align 4 {asm.let(f'getelementptr i32, ptr %cells, {vector} {offsets}')}"
        mask, overloads = asm.let(f"trunc {vector} {offsets} to {flags}"), f"v{lanes}i32.v{lanes}p0"
        if (access, name) == ("gather", "instruction"):
            arguments = pointers, f"{flags} splat (i1 true)", f"{vector} zeroinitializer"
            result = asm.call(vector, f"llvm.masked.gather.{overloads}", *arguments)
        elif access == "gather":
            for number in range(lanes):
                value = asm.let(f"load i32, ptr {cell(number)}")
                result = asm.let(f"insertelement {vector} {result}, i32 {value}, i32 {number}")
        elif name == "instruction":
            asm.call("void", f"llvm.masked.scatter.{overloads}", f"{vector} {offsets}", pointers, f"{flags} {mask}")
        else:
            bits = asm.let(f"zext i{lanes} {asm.let(f'bitcast {flags} {mask} to i{lanes}')} to i64")
            with asm.each_bit(asm.i64("or", bits, 1)) as lane:
                asm.do(f"store i32 0, ptr {cell(lane)}")
        asm.do(f"store volatile {vector} {result}, ptr %cells, align 4")
    asm.do("ret void")
    return asm.define(f"void @{name}(ptr %places, ptr %cells) {attributes(isa)}")


def attributes(isa: Isa) -> str:
    """Of a function with whole vectors. Without the last, LLVM would take AVX2's gathers apart again."""
    widths = f'"min-legal-vector-width"="{isa.vector_bits}" "prefer-vector-width"="{isa.vector_bits}"'
    return f"noinline nounwind {widths}" + f' "target-features"="{isa.feature_string},+fast-gather"' * isa.has("avx2")
