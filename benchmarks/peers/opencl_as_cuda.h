// Enough of OpenCL C for the twins to compile as CUDA C. gpu.py rewrites the qualifiers, which are CUDA's words too.
typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;

#define ALONG(d, v) ((d) == 0 ? v.x : (d) == 1 ? v.y : v.z)
#define get_local_id(d) ALONG(d, threadIdx)
#define get_local_size(d) ALONG(d, blockDim)
#define get_group_id(d) ALONG(d, blockIdx)
#define get_global_id(d) (ALONG(d, blockIdx) * ALONG(d, blockDim) + ALONG(d, threadIdx))
#define get_global_size(d) (ALONG(d, gridDim) * ALONG(d, blockDim))
#define barrier(flags) __syncthreads()
#define atomic_add atomicAdd
#define mul_hi __umulhi
#define rotate(v, bits) __funnelshift_l(v, v, bits)
#define clamp(v, low, high) min(max(v, low), high)
#define INFINITY __int_as_float(0x7f800000)
static inline float sincos(float angle, float *cosine) { float sine; sincosf(angle, &sine, cosine); return sine; }
