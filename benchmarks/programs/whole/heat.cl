kernel void diffuse(global const float *restrict old, global const float *restrict power, global float *restrict next,
                    float across, float down, float loss, int w, int h) {
    Index x = get_global_id(0), y = get_global_id(1), at = y * w + x;
    float here = old[at];
    // Selects keep the loads contiguous, where clamped indexes would make them gathers.
    float left = x > 0 ? old[at - 1] : here, right = x < w - 1 ? old[at + 1] : here;
    float above = old[y > 0 ? at - w : at], below = old[y < h - 1 ? at + w : at];
    next[at] = here + power[at] + across * (left + right - 2 * here) + down * (above + below - 2 * here) + loss * (80 - here);
}
