static inline float cnd(float d) {
    float k = 1.f / (1.f + 0.2316419f * fabs(d));
    float poly = k * (0.31938153f + k * (-0.356563782f + k * (1.781477937f + k * (-1.821255978f + k * 1.330274429f))));
    float tail = 0.39894228f * exp(-0.5f * d * d) * poly;
    return d > 0 ? 1.f - tail : tail;
}
kernel void black_scholes(global const float *restrict s, global const float *restrict x,
                          global const float *restrict t, global float *restrict out, float r, float v, int n) {
    Index i = get_global_id(0);
    float vt = v * sqrt(t[i]), d1 = (log(s[i] / x[i]) + (r + 0.5f * v * v) * t[i]) / vt;
    out[i] = s[i] * cnd(d1) - x[i] * exp(-r * t[i]) * cnd(d1 - vt);
}
