task void burn_rows(const uniform uint8 forest[], const uniform float luck[], uniform uint8 out[], uniform int n) {
    for (uniform int y = max(1, taskIndex * ROWS); y < min(n - 1, (taskIndex + 1) * ROWS); y++) {
        foreach (i = y * n + 1 ... (y + 1) * n - 1) {
            uint8 own = forest[i];
            bool near = (forest[i - 1] == 2) | (forest[i + 1] == 2) | (forest[i - n] == 2) | (forest[i + n] == 2);
            int tree = select(near | (luck[i] < 0.001f), 2, 1), empty = select(luck[i] < 0.01f, 1, 0);
            out[i] = select(own == 2, 0, select(own == 0, empty, tree));
        }
    }
}
export void burn(const uniform uint8 forest[], const uniform float luck[], uniform uint8 out[], uniform int n) {
    launch[PARTS(n, ROWS)] burn_rows(forest, luck, out, n);
}
task void peak_rows(const uniform float image[], uniform uint8 out[], uniform int n) {
    for (uniform int y = taskIndex * ROWS; y < min(n, (taskIndex + 1) * ROWS); y++) {
        foreach (x = 0 ... n) {
            float own = image[(y + 2) * (n + 4) + x + 2];
            bool beaten = false;
            for (uniform int row = 0; row < 5; row++)
                for (uniform int column = 0; column < 5; column++)
                    beaten = beaten | (image[(y + row) * (n + 4) + x + column] > own);
            out[y * n + x] = select(beaten, 0, 1);
        }
    }
}
export void find_peaks(const uniform float image[], uniform uint8 out[], uniform int n) {
    launch[PARTS(n, ROWS)] peak_rows(image, out, n);
}
