// Ahead of every OpenCL C twin. Dimension 0 is the contiguous one.
#ifdef __CUDACC__
typedef int Index;  // A GPU's arithmetic has 32 bits.
#define GROUP(x, y) __launch_bounds__((x) * (y))
#define ONE_LANE
#else
typedef long Index;  // A CPU's vectoriser sees that an index is contiguous only if it cannot wrap.
#define GROUP(x, y) __attribute__((reqd_work_group_size(x, y, 1)))
#define ONE_LANE __attribute__((vec_type_hint(float16)))  // Intel's compiler then leaves the items scalar.
#endif
