/* The little arithmetic that the monitor needs, without libm, and so the same on every processor. */
#ifndef HIMAE_MATHS_H
#define HIMAE_MATHS_H

#include <stdint.h>

#define NOT_A_NUMBER __builtin_nanf("")
#define LOG_2 0.69314718f
#define TAU 6.28318531f

typedef union {
    float real;
    int32_t bits;
} float_bits;

static inline int is_number(double x) { return x == x; }
static inline float smaller(float a, float b) { return a < b ? a : b; }
static inline float larger(float a, float b) { return a > b ? a : b; }
static inline float clamp(float x, float low, float high) { return smaller(larger(x, low), high); }
static inline double magnitude(double x) { return x < 0 ? -x : x; }

/* For numbers that fit in 32 bits. */
static inline int32_t nearest(double x) { return (int32_t)(x < 0 ? x - 0.5 : x + 0.5); }

/* A power of 2 times a short series: within 4 parts in a million. */
static inline float exponential(float x) {
    x = clamp(x, -60, 60);
    int32_t biased_power = (int32_t)(x * (1 / LOG_2) + 127.5f);
    float r = x - (float)(biased_power - 127) * LOG_2;
    float series = 1 + r * (1 + r * (1.f / 2 + r * (1.f / 6 + r * (1.f / 24 + r * (1.f / 120)))));
    return series * (float_bits){.bits = biased_power << 23}.real;
}

/* Of a positive number: its exponent, plus the series of 2 atanh for its mantissa. */
static inline float logarithm(float x) {
    int32_t bits = (float_bits){.real = x}.bits;
    float mantissa = (float_bits){.bits = (bits & 0x7FFFFF) | 0x3F800000}.real;
    float z = (mantissa - 1) / (mantissa + 1), z2 = z * z;
    return (float)((bits >> 23) - 127) * LOG_2 + 2 * z * (1 + z2 * (1.f / 3 + z2 * (1.f / 5 + z2 * (1.f / 7))));
}

/* For angles up to about 1. */
static inline float cosine(float x) {
    float x2 = x * x;
    return 1 - x2 / 2 * (1 - x2 / 12 * (1 - x2 / 30 * (1 - x2 / 56)));
}

static inline float raised(float x, float power) { return exponential(power * logarithm(x)); }
static inline float square_root(float x) { return x > 0 ? raised(x, 0.5f) : 0; }
static inline float sigmoid(float x) { return 1 / (1 + exponential(-x)); }

static inline float logit(float probability) {
    probability = clamp(probability, 1e-6f, 1 - 1e-6f);
    return logarithm(probability / (1 - probability));
}

#endif
