/* Dense layers on a tile: a few tokens side by side, each in a lane of its own.

A weight is spread over the lanes, so it is read where torch keeps it, and nothing sums across
lanes. `vectors` says how many of a line's vectors are in use. */

#pragma once

#include "lanes.h"

#define VECTORS 3 /* For 4 outputs at a time, their sums and inputs fill 16 registers. */
#define TILE (VECTORS * LANES)

typedef floats Line[VECTORS]; /* One feature of each token of a tile. */
#define LANE(line, token) (((float *)(line))[token])
#define EACH(name, count) for (int64_t name = 0; name < (count); name++)
#define UNROLLED _Pragma("GCC unroll 8")

typedef struct {
    const float *weight, *bias;
} Affine;

typedef struct {
    Affine norm, in, out;
} FeedForward;

/* The weight from input i to output o is at[o * across + i * along]. */
typedef struct {
    const float *at;
    int64_t outs, across, ins, along;
} Matrix;

static inline int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }

static inline int vectors_for(int64_t tokens) { return (least(tokens, TILE) + LANES - 1) / LANES; }

static inline floats sigmoid(floats x) { return 1 / (1 + exponential(-x)); }

static inline __attribute__((always_inline)) void
add_product_of(const int outs, const int vectors, floats *out, Matrix matrix, const floats *in,
               int64_t line) { /* `line` is the distance between lines, in vectors. */
    for (int64_t first = 0; first < matrix.outs; first += outs) {
        floats sums[8][VECTORS], *to[8];
        const float *weights[8];
        UNROLLED EACH(o, outs) { /* Past the end, the last output is made again. */
            int64_t row = least(first + o, matrix.outs - 1);
            to[o] = out + row * line, weights[o] = matrix.at + row * matrix.across;
            UNROLLED EACH(v, vectors) sums[o][v] = to[o][v];
        }
        EACH(i, matrix.ins) {
            floats inputs[VECTORS]; /* Without `volatile`, GCC loads them anew for each output. */
            UNROLLED EACH(v, vectors) inputs[v] = ((const volatile floats *)in)[i * line + v];
            UNROLLED EACH(o, outs) {
                floats weight = all(weights[o][i * matrix.along]);
                UNROLLED EACH(v, vectors) sums[o][v] += weight * inputs[v];
            }
        }
        UNROLLED EACH(o, outs) UNROLLED EACH(v, vectors) to[o][v] = sums[o][v];
    }
}

/* Nearly all the time goes here. With a constant count of vectors, the sums stay in registers. */
static __attribute__((noinline)) void add_product(Line *out, Matrix matrix, Line *in, int vectors) {
    if (vectors == 1) add_product_of(8, 1, *out, matrix, *in, VECTORS);
    if (vectors == 2) add_product_of(4, 2, *out, matrix, *in, VECTORS);
    if (vectors == 3) add_product_of(4, 3, *out, matrix, *in, VECTORS);
}

/* The same for plain arrays, whose rows have `width` numbers: a multiple of LANES. */
static __attribute__((noinline, unused)) void
add_times(float *out, Matrix matrix, const float *in, int64_t width) {
    const int outs = LANES == 16 ? 8 : 4; /* The widest vectors come with twice the registers. */
    for (int64_t at = 0; at < width; at += TILE) {
        floats *to = (floats *)(out + at), *from = (floats *)(in + at);
        const int vectors = vectors_for(width - at);
        if (vectors == 1) add_product_of(8, 1, to, matrix, from, width / LANES);
        if (vectors == 2) add_product_of(outs, 2, to, matrix, from, width / LANES);
        if (vectors == 3) add_product_of(outs, 3, to, matrix, from, width / LANES);
    }
}

static __attribute__((noinline)) void clear(Line *lines, int64_t count) {
    __builtin_memset(lines, 0, count * sizeof(Line));
}

/* `bias` may be null. */
static __attribute__((noinline)) void
add_affine(Line *out, int64_t outs, Affine layer, Line *in, int64_t ins, int vectors) {
    if (layer.bias) EACH(o, outs) UNROLLED EACH(v, VECTORS) out[o][v] += layer.bias[o];
    add_product(out, (Matrix){layer.weight, outs, ins, ins, 1}, in, vectors);
}

static __attribute__((noinline)) void
affine(Line *out, int64_t outs, Affine layer, Line *in, int64_t ins, int vectors) {
    EACH(o, outs) UNROLLED EACH(v, VECTORS) out[o][v] = all(layer.bias ? layer.bias[o] : 0);
    add_product(out, (Matrix){layer.weight, outs, ins, ins, 1}, in, vectors);
}

static void rectify(Line *lines, int64_t count, int vectors) {
    EACH(i, count) EACH(v, vectors) lines[i][v] = where(lines[i][v] < 0, all(0), lines[i][v]);
}

/* torch's LayerNorm. `out` may be `in`. */
static __attribute__((noinline)) void normalise(Line *out, Affine norm, Line *in, int vectors) {
    EACH(v, vectors) {
        floats mean = {0}, variance = {0}, scale;
        EACH(i, WIDTH) mean += in[i][v];
        mean /= WIDTH;
        EACH(i, WIDTH) variance += (in[i][v] - mean) * (in[i][v] - mean);
        EACH(lane, LANES) scale[lane] = 1 / __builtin_sqrtf(variance[lane] / WIDTH + 1e-5f);
        EACH(i, WIDTH) out[i][v] = (in[i][v] - mean) * scale * norm.weight[i] + norm.bias[i];
    }
}

/* `spare` has WIDTH + hidden lines. */
static __attribute__((noinline)) void
add_feed_forward(Line *states, const FeedForward *layer, int64_t hidden, Line *spare, int vectors) {
    normalise(spare, layer->norm, states, vectors);
    affine(spare + WIDTH, hidden, layer->in, spare, WIDTH, vectors);
    rectify(spare + WIDTH, hidden, vectors);
    add_affine(states, WIDTH, layer->out, spare + WIDTH, hidden, vectors);
}
