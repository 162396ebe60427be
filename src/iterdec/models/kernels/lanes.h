/* Several floats at a time, in the vector extension of GCC and Clang, for any processor. */

#pragma once

#include <stdint.h>

/* As many as a register holds: GCC compares wider vectors a lane at a time. */
#ifndef LANES
#if defined __AVX512F__
#define LANES 16
#elif defined __AVX2__
#define LANES 8
#else
#define LANES 4
#endif
#endif
_Static_assert(PADDING % LANES == 0, "a vector could reach past the end of a padded axis");

#define WIDTH (HEADS * HEAD) /* The compiler is given both. HEAD is the width of one. */

typedef float floats __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef int32_t ints __attribute__((vector_size(4 * LANES)));
typedef uint32_t bits __attribute__((vector_size(4 * LANES)));

static inline floats all(float value) { return value - (floats){0}; }

static inline floats where(ints test, floats yes, floats no) {
    return (floats)((test & (ints)yes) | (~test & (ints)no));
}

static inline float largest(floats lanes) {
    float left[LANES];
    *(floats *)left = lanes;
#pragma GCC unroll 4
    for (int half = LANES / 2; half; half /= 2)
        for (int at = 0; at < half; at++)
            left[at] = left[at] > left[at + half] ? left[at] : left[at + half];
    return left[0];
}

static inline float total(floats lanes) {
    float left[LANES];
    *(floats *)left = lanes;
#pragma GCC unroll 4
    for (int half = LANES / 2; half; half /= 2)
        for (int at = 0; at < half; at++) left[at] += left[at + half];
    return left[0];
}

/* A one-to-one hash, in which each bit depends on all. The constants are MurmurHash3's. */
static inline bits scrambled(bits x) {
    x = (x ^ x >> 16) * 0x85ebca6bu;
    x = (x ^ x >> 13) * 0xc2b2ae35u;
    return x ^ x >> 16;
}

/* exp(x), to float32's precision. The clamp keeps out infinities and subnormal numbers. */
static inline floats exponential(floats x) {
    x = where(x < -60.f, all(-60), where(x > 60.f, all(60), x));
    /* x = n ln 2 + r. Adding 1.5 * 2^23 rounds n, and leaves it in the lowest bits. */
    floats rounded = x * 1.44269504f + 12582912.f, n = rounded - 12582912.f;
    floats r = x - n * 0.693359375f + n * 2.12194440e-4f;
    floats tail = 1.f / 24 + r * (1.f / 120 + r * (1.f / 720 + r * (1.f / 5040)));
    floats series = 1 + r * (1 + r * (0.5f + r * (1.f / 6 + r * tail)));
    return series * (floats)((((ints)rounded + 127) & 255) << 23);
}
