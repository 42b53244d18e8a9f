// The shift's two parts are dimensions 0 and 1, so that neighbouring items read neighbouring bytes.
#define PARAMETERS global const uchar *restrict frame, global const uchar *restrict before, global int *restrict out, int w
#define FIND_BLOCK \
    Index dx = get_global_id(0), dy = get_global_id(1), block = get_global_id(2); \
    Index row = (uint)block / (w / BLOCK), column = (uint)block % (w / BLOCK); \
    frame += BLOCK * (row * w + column); \
    before += (BLOCK * row + dy) * (w + SEARCH) + BLOCK * column + dx; \
    out += (block * SEARCH + dy) * SEARCH + dx;
#define DIFFERENCES(name, Total) \
kernel void name(PARAMETERS) { \
    FIND_BLOCK \
    Total total = 0; \
    for (Index y = 0; y < BLOCK; y++) \
        _Pragma("unroll") for (int x = 0; x < BLOCK; x++) total += abs(frame[y * w + x] - before[y * (w + SEARCH) + x]); \
    *out = total; \
}
DIFFERENCES(in_32_bits, int)
DIFFERENCES(in_16_bits, ushort)
// For a GPU, where the loads are the cost: a row of the block is one load.
kernel void by_words(PARAMETERS) {
    FIND_BLOCK
    int total = 0;
    for (Index y = 0; y < BLOCK; y++) {
        uint4 four = *(global const uint4 *)(frame + y * w);
        uint words[4] = {four.x, four.y, four.z, four.w};
#pragma unroll
        for (int x = 0; x < BLOCK; x++) total += abs((int)(words[x / 4] >> x % 4 * 8 & 255) - before[y * (w + SEARCH) + x]);
    }
    *out = total;
}
