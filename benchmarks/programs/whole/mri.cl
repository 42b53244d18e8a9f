#define FOURIER_SUM(name, find) \
kernel void name(global const float *restrict points, global const float4 *restrict samples, global float *restrict out, \
                 int count, int n) { \
    Index i = get_global_id(0); \
    float x = points[i], y = points[n + i], z = points[2 * n + i], real = 0, imaginary = 0; \
    for (int k = 0; k < count; k++) { \
        float4 sample = samples[k]; \
        float angle = 6.2831853f * (sample.x * x + sample.y * y + sample.z * z), sine, cosine; \
        find; \
        real += sample.w * cosine; imaginary += sample.w * sine; \
    } \
    out[i] = real; out[n + i] = imaginary; \
}
FOURIER_SUM(together, sine = sincos(angle, &cosine))
FOURIER_SUM(apart, sine = sin(angle); cosine = cos(angle))
