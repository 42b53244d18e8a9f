static inline uint big_endian(uint v) { return rotate(v & 0x00FF00FFu, 24u) | rotate(v & 0xFF00FF00u, 8u); }
kernel void compress(global const uint4 *restrict blocks, global uint *restrict digests) {
    Index i = get_global_id(0);
    uint w[16], a = 0x67452301u, b = 0xEFCDAB89u, c = 0x98BADCFEu, d = 0x10325476u, e = 0xC3D2E1F0u;
#pragma unroll
    for (int t = 0; t < 4; t++) {
        uint4 four = blocks[4 * i + t];
        w[4 * t] = big_endian(four.x); w[4 * t + 1] = big_endian(four.y);
        w[4 * t + 2] = big_endian(four.z); w[4 * t + 3] = big_endian(four.w);
    }
#pragma unroll
    for (int t = 0; t < 80; t++) {
        if (t >= 16) w[t & 15] = rotate(w[(t - 3) & 15] ^ w[(t - 8) & 15] ^ w[(t - 14) & 15] ^ w[t & 15], 1u);
        uint mixed = t < 20 ? ((b & c) | (~b & d)) + 0x5A827999u : t < 40 ? (b ^ c ^ d) + 0x6ED9EBA1u
                   : t < 60 ? ((b & c) | (b & d) | (c & d)) + 0x8F1BBCDCu : (b ^ c ^ d) + 0xCA62C1D6u;
        uint next = rotate(a, 5u) + mixed + e + w[t & 15];
        e = d; d = c; c = rotate(b, 30u); b = a; a = next;
    }
    global uint *out = digests + 5 * i;
    out[0] = 0x67452301u + a; out[1] = 0xEFCDAB89u + b; out[2] = 0x98BADCFEu + c; out[3] = 0x10325476u + d; out[4] = 0xC3D2E1F0u + e;
}
