task void mandelbrot_rows(uniform int out[], uniform float dx, uniform float dy, uniform int limit, uniform int w, uniform int h) {
    uniform int first = taskIndex * ROWS;
    for (uniform int j = first; j < min(h, first + ROWS); j++)
        foreach (i = 0 ... w) {
            float cr = -2.f + i * dx, ci = -1.f + j * dy;
            float a = cr, b = ci;
            int k = 0;
            while (and(k < limit, a * a + b * b <= 4.f)) {
                unmasked {  // Finished lanes go on, which shortens the chain of dependencies.
                    float t = a * a - b * b + cr;
                    b = 2.f * a * b + ci; a = t;
                }
                k++;
            }
            out[j * w + i] = k;
        }
}
export void mandelbrot(uniform int out[], uniform float dx, uniform float dy, uniform int limit, uniform int w, uniform int h) {
    launch[PARTS(h, ROWS)] mandelbrot_rows(out, dx, dy, limit, w, h);
}
