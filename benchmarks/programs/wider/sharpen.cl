static inline int sharpened(global const uchar *at, int pitch) { return 5 * at[0] - at[-3] - at[3] - at[-pitch] - at[pitch]; }
static inline uchar saturated(int v, int luma) { return clamp(luma + ((v - luma) * 3 >> 1), 0, 255); }
kernel void sharpen(global const uchar *restrict image, global uchar *restrict out, int w, int h) {
    Index x = get_global_id(0), y = get_global_id(1);
    int pitch = 3 * (w + 2);
    global const uchar *at = image + (y + 1) * pitch + 3 * (x + 1);
    int r = sharpened(at, pitch), g = sharpened(at + 1, pitch), b = sharpened(at + 2, pitch);
    int luma = (77 * r + 150 * g + 29 * b) >> 8;
    global uchar *to = out + 3 * (y * w + x);
    to[0] = saturated(r, luma); to[1] = saturated(g, luma); to[2] = saturated(b, luma);
}
