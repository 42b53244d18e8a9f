// Several gangs take turns, since one alone waits on its own last result. Finished lanes go on, which spares the masks.
#define PARAMETERS uniform int out[], uniform float dx, uniform float dy, uniform int limit, uniform int w, uniform int h
#define START(g) \
    int i##g = min(x + g * programCount, w - programCount) + programIndex, steps##g = 0; \
    float cr##g = -2.f + i##g * dx, b##g = ci; \
    float a##g = cr##g; \
    bool inside##g = true;
#define STEP(g) { \
    float aa = a##g * a##g, bb = b##g * b##g; \
    inside##g = and(inside##g, aa + bb <= 4.f); \
    steps##g = select(inside##g, steps##g + 1, steps##g); \
    b##g = 2.f * a##g * b##g + ci; a##g = aa - bb + cr##g; \
    going = or(going, inside##g); }
#define FINISH(g) out[j * w + i##g] = steps##g;
#define MANDELBROT(name, gangs, EACH) \
task void name##_rows(PARAMETERS) { \
    for (uniform int j = taskIndex * ROWS; j < min(h, (taskIndex + 1) * ROWS); j++) \
        for (uniform int x = 0; x < w; x += gangs * programCount) unmasked { \
            uniform float ci = -1.f + j * dy; \
            EACH(START) \
            for (uniform int k = 0; k < limit; k++) { \
                bool going = false; \
                EACH(STEP) \
                if (!any(going)) break; \
            } \
            EACH(FINISH) \
        } \
} \
export void name(PARAMETERS) { launch[PARTS(h, ROWS)] name##_rows(out, dx, dy, limit, w, h); }
#define TWO(f) f(0) f(1)
#define FOUR(f) f(0) f(1) f(2) f(3)
MANDELBROT(two_gangs, 2, TWO)
MANDELBROT(four_gangs, 4, FOUR)
