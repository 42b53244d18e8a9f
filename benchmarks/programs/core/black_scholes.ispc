static inline float cnd(float d) {
    float k = 1.f / (1.f + 0.2316419f * abs(d));
    float poly = k * (0.31938153f + k * (-0.356563782f + k * (1.781477937f + k * (-1.821255978f + k * 1.330274429f))));
    float tail = 0.39894228f * exp(-0.5f * d * d) * poly;
    return select(d > 0, 1.f - tail, tail);
}
task void black_scholes_part(const uniform float s[], const uniform float x[], const uniform float t[],
                             uniform float out[], uniform float r, uniform float v, uniform int n) {
    uniform int first = taskIndex * 65536;
    foreach (i = first ... min(n, first + 65536)) {
        float vt = v * sqrt(t[i]);
        float d1 = (log(s[i] / x[i]) + (r + 0.5f * v * v) * t[i]) / vt;
        out[i] = s[i] * cnd(d1) - x[i] * exp(-r * t[i]) * cnd(d1 - vt);
    }
}
export void black_scholes(const uniform float s[], const uniform float x[], const uniform float t[],
                          uniform float out[], uniform float r, uniform float v, uniform int n) {
    launch[PARTS(n, 65536)] black_scholes_part(s, x, t, out, r, v, n);
}
