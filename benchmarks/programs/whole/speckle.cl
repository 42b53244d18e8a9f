// Selects keep the loads contiguous, where clamped indexes would make them gathers.
#define SLOPES \
    Index x = get_global_id(0), y = get_global_id(1), at = y * w + x, under = y < h - 1 ? at + w : at; \
    float here = image[at], north = image[y > 0 ? at - w : at] - here, south = image[under] - here; \
    float west = x > 0 ? image[at - 1] - here : 0, east = x < w - 1 ? image[at + 1] - here : 0;
kernel void conduct(global const float *restrict image, float speckle, global float *restrict conductance, int w, int h) {
    SLOPES
    float gradient = (north * north + south * south + west * west + east * east) / (here * here);
    float curvature = (north + south + west + east) / here, spread = 1 + 0.25f * curvature;
    float variation = (0.5f * gradient - 0.0625f * curvature * curvature) / (spread * spread);
    conductance[at] = clamp(1 / (1 + (variation - speckle) / (speckle * (1 + speckle))), 0.f, 1.f);
}
kernel void diffuse(global const float *restrict image, global const float *restrict conductance, global float *restrict out,
                    int w, int h) {
    SLOPES
    float right = x < w - 1 ? conductance[at + 1] : 0;
    out[at] = here + 0.125f * (conductance[at] * (north + west) + conductance[under] * south + right * east);
}
