kernel void mandelbrot(global int *out, float dx, float dy, int limit, int w, int h) {
    int i = get_global_id(0), j = get_global_id(1), k = 0;
    float cr = -2.f + i * dx, ci = -1.f + j * dy, a = cr, b = ci;
    while (k < limit && a * a + b * b <= 4.f) {
        float t = a * a - b * b + cr;
        b = 2.f * a * b + ci; a = t; k++;
    }
    out[j * w + i] = k;
}
