// Ahead of every ISPC twin. Tasks run on ispc_tasks.c.
#define INFINITY floatbits(0x7F800000)
#define ROWS 8     // image rows a task
#define PART 4096  // items a task, where an item is little work
#define PARTS(n, each) (((n) + (each) - 1) / (each))
#ifndef INV_SQRT
#define INV_SQRT(v) (1.f / sqrt(v))  // -DINV_SQRT=rsqrt for the estimate and a Newton step
#endif
extern "C" uniform int omp_get_max_threads();
export uniform int ispc_version() { return 1000 * ISPC_MAJOR_VERSION + ISPC_MINOR_VERSION; }
