"""A group that is too large for a block runs as a cluster of CUDA's. Each block holds a part of every local array."""

BARRIER = 'asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");'

SHARED_OUT = """\
template <typename T, u32 PART> struct lw_shared_out {
    T* own;
    __device__ __forceinline__ T& operator[](u32 cell) const {
        T* place;
        asm("mapa.u64 %0, %1, %2;" : "=l"(place) : "l"(own + cell % PART), "r"(cell / PART));
        return *place;
    }
};"""


def attribute(blocks: int) -> str:
    return f" __cluster_dims__({blocks}, 1, 1)"


def rank(blocks: int) -> str:
    return f"blockIdx.x % {blocks}"


def whole_array(name: str, type: str, part: str, length: int) -> str:
    return f"const lw_shared_out<{type}, {length}> {name} = {{{part}}};"


def vote(blocks: int) -> list[str]:
    """The body of a function of `p` and `votes`. Each block tells every other, in one of two rows that take turns."""
    return [
        "p = __syncthreads_or(p);",
        f"const lw_shared_out<u32, {blocks}> all = {{votes}};",
        f"if (threadIdx.x < {blocks}) all[threadIdx.x * {blocks} + {rank(blocks)}] = p;",
        BARRIER,
        f"return __any_sync(~0u, votes[threadIdx.x % {blocks}]);",
    ]
