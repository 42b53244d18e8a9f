// Bytes are read and written in the order that they lie in, and sorted into channels by shuffles.
#define SHARPENED(at) (5 * (int)row[at] - row[(at) - 3] - row[(at) + 3] - row[(at) - pitch] - row[(at) + pitch])
static inline int saturated(int v, int luma) { return clamp(luma + ((v - luma) * 3 >> 1), 0, 255); }
task void sharpen_rows(const uniform uint8 image[], uniform uint8 out[], uniform int w, uniform int h) {
    uniform int first = taskIndex * ROWS, pitch = 3 * (w + 2), mixed[3 * programCount];
    for (uniform int y = first; y < min(h, first + ROWS); y++)
        for (uniform int x = 0; x < w; x += programCount) {
            uniform int left = min(x, w - programCount);  // The last gang overlaps the one before.
            const uniform uint8 *uniform row = image + (y + 1) * pitch + 3 * (left + 1);
            uniform uint8 *uniform to = out + 3 * (y * w + left);
            for (uniform int k = 0; k < 3 * programCount; k += programCount)
                mixed[k + programIndex] = SHARPENED(k + programIndex);
            int r, g, b;
            aos_to_soa3(mixed, &r, &g, &b);
            int luma = (77 * r + 150 * g + 29 * b) >> 8;
            soa_to_aos3(saturated(r, luma), saturated(g, luma), saturated(b, luma), mixed);
            for (uniform int k = 0; k < 3 * programCount; k += programCount) to[k + programIndex] = mixed[k + programIndex];
        }
}
export void sharpen(const uniform uint8 image[], uniform uint8 out[], uniform int w, uniform int h) {
    launch[PARTS(h, ROWS)] sharpen_rows(image, out, w, h);
}
