// In 16 bits, which the wide targets fill their vectors with.
task void sobel_rows(const uniform uint8 image[], uniform uint8 out[], uniform int n) {
    for (uniform int y = taskIndex * ROWS; y < min(n, (taskIndex + 1) * ROWS); y++) {
        const uniform uint8 *uniform a = image + y * (n + 2);
        const uniform uint8 *uniform b = a + n + 2, *uniform c = a + 2 * (n + 2);
        uniform uint8 *uniform row = out + y * n;
        foreach (x = 0 ... n) {
            int16 falling = (int16)(c + 2)[x] - (int16)a[x], rising = (int16)(a + 2)[x] - (int16)c[x];
            int16 across = (int16)(b + 2)[x] - (int16)b[x], down = (int16)(c + 1)[x] - (int16)(a + 1)[x];
            uint16 size = abs((int16)(falling + rising + across + across)) + abs((int16)(falling - rising + down + down));
            row[x] = min((uint16)(size / (uint16)3), (uint16)255);
        }
    }
}
export void sobel(const uniform uint8 image[], uniform uint8 out[], uniform int n) {
    launch[PARTS(n, ROWS)] sobel_rows(image, out, n);
}
