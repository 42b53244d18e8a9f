"""How CUDA C and OpenCL C 1.2 spell what they do not share. Neither needs a header.

Templates take their arguments as {0}, {1}..., and `T` as the name of their type.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from lanewise.ir import Space

STATIC_LOCAL_BYTES = 48 * 1024


@dataclass(frozen=True)
class Runs:
    """Operations on a warp or a native sub-group."""

    shuffle: str
    """Takes a 32- or 64-bit word, and a lane."""
    ballot: str
    barrier: str
    lane: str
    sizes: tuple[int, ...] = ()
    """Those that every device has."""
    request: str = ""
    """What precedes a kernel that needs a size."""


@dataclass(frozen=True)
class Dialect:
    name: str
    options: tuple[str, ...]
    """For its compiler, given the version of OpenCL C. Never a fast mode, which would give up NaN or subnormals."""
    exact_options: tuple[str, ...]
    fast_options: tuple[str, ...]
    pragmas: Mapping[str, str]
    """The first lines of a kernel that is "exact" or "fast", or that needs "float64" or "atomics64"."""
    typedefs: Mapping[str, str]
    long_suffix: str
    entry: str
    """What precedes the name of a kernel without groups, given the most items in a block."""
    roomy_entry: str
    """The same, for a launch with so few threads that each may take all the registers that it can use."""
    group_entry: str
    helper: str
    """What precedes a helper function."""
    routine: str
    """The same, for one that is not to be inlined."""
    spaces: Mapping[Space, str]
    """The qualifier of a pointer."""
    restrict: str
    aligned: str
    local_array: str
    dynamic_local: str
    """Declares `lw_local`, if local arrays beyond `STATIC_LOCAL_BYTES` must come from the launch."""
    has_pointers: bool
    """If not, an array comes as a buffer and an offset."""
    axes: tuple[str, str, str]
    ids: Mapping[str, str]
    operations: Mapping[str, str]
    """By `code.type`, or else by `code`."""
    atomics: Mapping[str, str]
    """By `kind.type`. Each takes a pointer and its values. The rest are built on `compare_exchange`."""
    barrier: str
    fences: Mapping[str, str]
    """By `Limits.fence`."""
    runs: Runs
    active_threads: str = ""
    """How many of the warp's threads run it together, if that can be asked."""


def _integer_atomics(names: Mapping[str, str], *types: str) -> dict[str, str]:
    return {f"{kind}.{type}": name for kind, name in names.items() for type in types}


_KINDS = ("add", "min", "max", "and", "or", "xor", "exchange", "compare_exchange")
_CUDA_ATOMICS = dict(zip(_KINDS, ("Add", "Min", "Max", "And", "Or", "Xor", "Exch", "CAS"), strict=True))
_OPENCL_ATOMICS = dict(zip(_KINDS, ("add", "min", "max", "and", "or", "xor", "xchg", "cmpxchg"), strict=True))
_FLOAT_FUNCTIONS = {name: name for name in ("sqrt", "floor", "ceil", "trunc", "rint", "rsqrt")} | {"abs": "fabs"}
_SMALL_TYPEDEFS = {"u8": "unsigned char", "i16": "short", "u16": "unsigned short", "i32": "int", "u32": "unsigned int"}

_RECIPROCAL_ROOT = """\
// One Newton step rounds each of the two correctly from 2**-100 up. For 0 and infinity, the estimate is exact.
bool is_tiny = {0} < 0x1p-100f;
float x = is_tiny ? {0} * 0x1p64f : {0}, estimate, inverse;
asm("rsqrt.approx.ftz.f32 %0, %1;" : "=f"(estimate) : "f"(x));
float root = x * estimate;
root = fmaf(fmaf(-root, root, x), 0.5f * estimate, root);
asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(inverse) : "f"(root));
inverse = fmaf(inverse, fmaf(-inverse, root, 1.0f), inverse);
return inverse != inverse ? estimate : is_tiny ? inverse * 0x1p32f : inverse;"""

_EXTREME = """\
#if __CUDA_ARCH__ >= 800
asm("{0}.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
return a;
#else
return a != a ? a : b != b ? b : f{0}f(a, b);
#endif"""

# Without the `mov`, ptxas takes the register for a float, and converts its value where one byte of it is stored.
_FROM_HALF = 'float r; asm("{{.reg .f16 h; mov.b16 h, %1; cvt.f32.f16 %0, h;}}" : "=f"(r) : "h"({0})); return r;'
_TO_HALF = 'u16 r; asm("{{.reg .f16 h; cvt.rn.f16.f32 h, %1; mov.b16 %0, h;}}" : "=h"(r) : "f"({0})); return r;'

_FOUR_BYTES = 'asm("{} %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b)); return sum;'
"""The body of a function that adds to `sum` what the bytes of the words `a` and `b` give."""

_SUM_FOR_ONE_CELL = """\
if (__activemask() == ~0u && __all_sync(~0u, (u64)cell == __shfl_sync(~0u, (u64)cell, 0))) {
    for (u32 gap = 16; gap; gap >>= 1) v += __shfl_xor_sync(~0u, v, gap);
    u32 lane;
    asm("mov.u32 %0, %%laneid;" : "=r"(lane));
    if (lane) return;
}"""

CUDA = Dialect(
    name="cuda",
    options=("--ftz=false", "-w"),
    exact_options=("--fmad=false", "--prec-div=true", "--prec-sqrt=true"),
    fast_options=("--fmad=true", "--prec-div=false", "--prec-sqrt=false"),
    pragmas={},
    typedefs={"i8": "signed char", **_SMALL_TYPEDEFS, "i64": "long long", "u64": "unsigned long long"},
    long_suffix="LL",
    entry='extern "C" __global__ void __launch_bounds__({0})',
    roomy_entry='extern "C" __global__ void __launch_bounds__({0}, 1)',
    group_entry='extern "C" __global__ void __launch_bounds__({0})',
    helper="static __device__ __forceinline__",
    routine="static __device__ __noinline__",
    spaces=dict.fromkeys(Space, ""),
    restrict="__restrict__",
    active_threads="__popc(__activemask())",
    aligned="__align__({0})",
    local_array="__shared__ __align__(16) {T} {0}[{1}];",
    dynamic_local="extern __shared__ __align__(16) char lw_local[];",
    has_pointers=True,
    axes=("x", "y", "z"),
    ids={"block": "blockIdx.{0}", "blocks": "gridDim.{0}", "thread": "threadIdx.{0}", "threads": "blockDim.{0}"},
    operations={
        **{f"{code}.f32": f"{name}f({{0}})" for code, name in _FLOAT_FUNCTIONS.items()},
        **{f"{code}.f64": f"{name}({{0}})" for code, name in _FLOAT_FUNCTIONS.items()},
        "fma.f32": "fmaf({0}, {1}, {2})",
        "fma.f64": "fma({0}, {1}, {2})",
        "mul_high.i32": "__mulhi({0}, {1})",
        "mul_high.u32": "__umulhi({0}, {1})",
        "mul_high.i64": "__mul64hi({0}, {1})",
        "mul_high.u64": "__umul64hi({0}, {1})",
        "clz.u32": "__clz((i32){0})",
        "clz.u64": "__clzll((i64){0})",
        "popcount.u32": "__popc({0})",
        "popcount.u64": "__popcll({0})",
        "to_bits.f32": "__float_as_uint({0})",
        "to_bits.f64": "(u64)__double_as_longlong({0})",
        "from_bits.f32": "__uint_as_float({0})",
        "from_bits.f64": "__longlong_as_double((i64){0})",
        # All of these saturate, but only the first two take NaN to 0.
        "to_i32.f32": "__float2int_rz({0})",
        "to_u32.f32": "__float2uint_rz({0})",
        **{
            f"to_{result}.{source}": f"{{0}} == {{0}} ? __{source_name}2{result_name}_rz({{0}}) : 0"
            for source, source_name in {"f32": "float", "f64": "double"}.items()
            for result, result_name in {"i32": "int", "u32": "uint", "i64": "ll", "u64": "ull"}.items()
            if source == "f64" or result.endswith("64")
        },
        "from_half": _FROM_HALF,
        "to_half": _TO_HALF,
        "reciprocal_root": _RECIPROCAL_ROOT,
        "extreme": _EXTREME,
        "sum_for_one_cell": _SUM_FOR_ONE_CELL,
        "any": "__syncthreads_or({0})",
        "straddle": "__funnelshift_r({0}, {1}, {2})",
        "products.u8": _FOUR_BYTES.format("dp4a.u32.u32"),
        "products.i8": _FOUR_BYTES.format("dp4a.s32.s32"),
        "distances.u8": _FOUR_BYTES.format("vabsdiff4.u32.u32.u32.add"),
        "squared_distances.u8": "a = b = __vabsdiffu4(a, b); " + _FOUR_BYTES.format("dp4a.u32.u32"),
    },
    atomics={
        **_integer_atomics({kind: f"atomic{name}" for kind, name in _CUDA_ATOMICS.items()}, "i32", "u32", "u64"),
        **_integer_atomics({"min": "atomicMin", "max": "atomicMax"}, "i64"),
        "add.f32": "atomicAdd",
        "add.f64": "atomicAdd",
    },
    barrier="__syncthreads();",
    fences={"nvidia": "__threadfence();"},
    runs=Runs(
        shuffle="__shfl_sync(0xffffffffu, {0}, {1})",
        ballot="__ballot_sync(0xffffffffu, {0})",
        barrier="__syncwarp();",
        lane="(threadIdx.x & 31)",
        sizes=(32,),
    ),
)

_ALL_MEMORY = "CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE"

OPENCL = Dialect(
    name="opencl",
    options=("-cl-std={0}", "-w"),
    exact_options=("-cl-fp32-correctly-rounded-divide-sqrt",),
    fast_options=(),
    pragmas={
        "float64": "#pragma OPENCL EXTENSION cl_khr_fp64 : enable",
        "atomics64": "#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable",
        "exact": "#pragma OPENCL FP_CONTRACT OFF",
        "fast": "#pragma OPENCL FP_CONTRACT ON",
    },
    typedefs={"i8": "char", **_SMALL_TYPEDEFS, "i64": "long", "u64": "unsigned long"},
    long_suffix="L",
    entry="__kernel void",
    roomy_entry="__kernel void",
    group_entry="__kernel __attribute__((reqd_work_group_size({0}, 1, 1))) void",
    helper="static inline",
    routine="static __attribute__((noinline))",
    spaces=dict.fromkeys(Space, "__global ") | {Space.LOCAL: "__local ", Space.PRIVATE: ""},
    restrict="restrict",
    aligned="__attribute__((aligned({0})))",
    local_array="__local {T} {0}[{1}] __attribute__((aligned(16)));",
    dynamic_local="",
    has_pointers=False,
    axes=("0", "1", "2"),
    ids={
        "block": "(u32)get_group_id({0})",
        "blocks": "(u32)get_num_groups({0})",
        "thread": "(u32)get_local_id({0})",
        "threads": "(u32)get_local_size({0})",
    },
    operations={
        **{code: f"{name}({{0}})" for code, name in _FLOAT_FUNCTIONS.items()},
        "fma": "fma({0}, {1}, {2})",
        "mul_high": "mul_hi({0}, {1})",
        "straddle": "(u32)(upsample({1}, {0}) >> {2})",
        "clz": "clz({0})",
        "popcount": "popcount({0})",
        "to_bits.f32": "as_uint({0})",
        "to_bits.f64": "as_ulong({0})",
        "from_bits.f32": "as_float({0})",
        "from_bits.f64": "as_double({0})",
        "from_half": "return vload_half(0, (const half*)&{0});",
        # Without its first value, PoCL takes `r` to be the same for all items.
        "to_half": "u16 r = (u16)as_uint({0}); vstore_half_rte({0}, 0, (half*)&r); return r;",
    },
    atomics={
        **_integer_atomics({kind: f"atomic_{name}" for kind, name in _OPENCL_ATOMICS.items()}, "i32", "u32"),
        # The others need a second extension.
        **_integer_atomics(
            {kind: f"atom_{_OPENCL_ATOMICS[kind]}" for kind in ("add", "exchange", "compare_exchange")}, "u64"
        ),
    },
    barrier=f"barrier({_ALL_MEMORY});",
    # OpenCL C 1.2 has only `mem_fence`, which reaches no further than the group.
    fences={
        "nvidia": f'asm volatile("membar.gl;" ::: "memory"); mem_fence({_ALL_MEMORY});',
        "CL2.0": f"atomic_work_item_fence({_ALL_MEMORY}, memory_order_seq_cst, memory_scope_device);",
        "CL3.0": f"atomic_work_item_fence({_ALL_MEMORY}, memory_order_seq_cst, memory_scope_device);",
    },
    runs=Runs(
        shuffle="intel_sub_group_shuffle({0}, {1})",
        ballot="sub_group_reduce_add({0} ? 1u << get_sub_group_local_id() : 0u)",
        barrier=f"sub_group_barrier({_ALL_MEMORY});",
        lane="get_sub_group_local_id()",
        request="__attribute__((intel_reqd_sub_group_size({0})))\n",
    ),
)

DIALECTS = {dialect.name: dialect for dialect in (CUDA, OPENCL)}
