static inline float binomial_put_price(float spot, float strike, float years, float rate, float volatility) {
    float dt = years / STEPS, values[STEPS];
    float up = exp(volatility * sqrt(dt)), growth = exp(rate * dt);
    float chance = (growth - 1 / up) / (up - 1 / up);
    for (uniform int j = 0; j < STEPS; j++) values[j] = max(strike - spot * pow(up, (float)(2 * j - STEPS)), 0.f);
    for (uniform int j = STEPS - 1; j > 0; j--)
        for (uniform int k = 0; k < j; k++) values[k] = ((1 - chance) * values[k] + chance * values[k + 1]) / growth;
    return values[0];
}
static inline float cnd(float d) {
    float k = 1.f / (1.f + 0.2316419f * abs(d));
    float poly = k * (0.31938153f + k * (-0.356563782f + k * (1.781477937f + k * (-1.821255978f + k * 1.330274429f))));
    float tail = 0.39894228f * exp(-0.5f * d * d) * poly;
    return select(d > 0, 1.f - tail, tail);
}
static inline float formula_call_price(float spot, float strike, float years, float rate, float volatility) {
    float spread = volatility * sqrt(years);
    float d1 = (log(spot / strike) + (rate + 0.5f * volatility * volatility) * years) / spread;
    return spot * cnd(d1) - strike * exp(-rate * years) * cnd(d1 - spread);
}
#define PARAMETERS const uniform float spot[], const uniform float strike[], const uniform float years[], \
                   const uniform float rate[], const uniform float volatility[], uniform float out[], uniform int n
#define PRICES(name, each) \
task void name##_part(PARAMETERS) { \
    uniform int first = taskIndex * each; \
    foreach (i = first ... min(n, first + each)) out[i] = name##_price(spot[i], strike[i], years[i], rate[i], volatility[i]); \
} \
export void name(PARAMETERS) { launch[PARTS(n, each)] name##_part(spot, strike, years, rate, volatility, out, n); }
PRICES(binomial_put, 256)
PRICES(formula_call, PART)
