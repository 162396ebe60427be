/* Attention and its gradient, for training. Each lane is a query, and no padding is computed.

Tensors are [tokens][WIDTH]. The backward pass finds the weights again, so memory is linear in a
row's length. The file that includes this one says how scores become weights. */

#include "memory.h"
#include "tiles.h"

#define SCALE (1 / __builtin_sqrtf(HEAD))

typedef struct {
    int64_t first_query, queries, first_key, keys;
} Row;

/* Whether a weight is dropped follows from the seed and its place, so both passes drop the same. */
typedef struct {
    int64_t dropped; /* Out of LEVELS. */
    int64_t seed;
} Dropout;

#define LEVELS 65536

/* One head's work on a tile of a row's queries. A place counts from the row's start. */
typedef struct {
    int64_t radius;
    const float *table; /* The trained terms of the scores. */
    const void *extra;  /* Whatever else they depend on. */
    Line *spare;        /* A line for each key, or for each clipped distance. */
    Row row;
    int head, vectors;
    int64_t place, count; /* Of the queries. */
    int64_t from, to;     /* The places of the keys that any of them sees. */
    const float *rows;    /* The queries where torch keeps them. */
    Line queries[HEAD];   /* Times SCALE. */
} Tile;

static void narrow(Tile *tile);
/* From scores to weights, in place. Both have a line for each place of the row. */
static void to_weights(Tile *tile, Line *scores);
/* From the weights' gradient to the scores', in place. Adds what the table contributes. */
static void to_slopes(Tile *tile, Line *weights, Line *slopes, Line *of_queries, float *of_table);

static inline floats places_of(const Tile *tile, int vector) {
    floats places;
    UNROLLED EACH(lane, LANES) places[lane] = lane;
    return places + (float)(tile->place + vector * LANES);
}

static inline float sum_of(floats lanes) {
    float sum = 0;
    EACH(lane, LANES) sum += lanes[lane];
    return sum;
}

static __attribute__((noinline)) void
load(Line *lines, const float *rows, int64_t count, float factor) {
    clear(lines, HEAD);
    EACH(token, count) UNROLLED EACH(d, HEAD) LANE(lines[d], token) = rows[token * WIDTH + d];
    EACH(d, HEAD) UNROLLED EACH(v, VECTORS) lines[d][v] *= factor;
}

static __attribute__((noinline)) void unload(float *rows, Line *lines, int64_t count, float factor) {
    EACH(d, HEAD) UNROLLED EACH(v, VECTORS) lines[d][v] *= factor;
    EACH(token, count) UNROLLED EACH(d, HEAD) rows[token * WIDTH + d] = LANE(lines[d], token);
}

/* To each of `outs` vectors, `stride` apart, adds the `count` rows as weighed by one of `lines`. */
static __attribute__((noinline)) void
add_rows(float *to, int64_t outs, int64_t stride, Line *lines, const float *rows, int64_t count,
         float factor) {
    UNROLLED for (int first = 0; first < HEAD; first += TILE) { /* Here each lane is a feature. */
        const int width = least(HEAD - first, TILE);
        Line in[TILE], sums[TILE];
        clear(in, count);
        EACH(token, count) __builtin_memcpy(in[token], rows + token * WIDTH + first, 4 * width);
        for (int64_t done = 0; done < outs; done += TILE) {
            Matrix matrix = {(float *)lines[done], least(outs - done, TILE), TILE, count, 1};
            clear(sums, matrix.outs);
            add_product(sums, matrix, in, vectors_for(width));
            EACH(o, matrix.outs) {
#pragma omp simd
                EACH(d, width) to[(done + o) * stride + first + d] += factor * LANE(sums[o], d);
            }
        }
    }
}

/* The product of each key or value that the tile sees with `lines`. */
static void against(const Tile *tile, Line *products, const float *seen, Line *lines) {
    Matrix matrix = {seen, tile->to - tile->from, WIDTH, HEAD, 1};
    clear(products + tile->from, matrix.outs);
    add_product(products + tile->from, matrix, lines, tile->vectors);
}

/* Adds the keys or values that the tile sees, each times its line of `weights`. */
static void add_mixed(const Tile *tile, Line *mixed, const float *seen, Line *weights) {
    Matrix matrix = {seen, HEAD, 1, tile->to - tile->from, WIDTH};
    add_product(mixed, matrix, weights + tile->from, tile->vectors);
}

/* For each weight, 0 if it is dropped, and otherwise the factor that keeps the mean. */
static void draw_factors(const Tile *tile, Dropout dropout, Line *factors) {
    const floats kept = all((float)LEVELS / (LEVELS - dropout.dropped));
    EACH(v, tile->vectors) {
        const int64_t first = tile->row.first_query + tile->place + v * LANES;
        bits query;
        UNROLLED EACH(lane, LANES) query[lane] = (first + lane) * HEADS + tile->head;
        query = scrambled(scrambled(query) + (uint32_t)dropout.seed);
        for (int64_t key = tile->from; key < tile->to; key++) {
            ints level = (ints)(scrambled(query + (uint32_t)key) % LEVELS);
            factors[key][v] = where(level < (int32_t)dropout.dropped, all(0), kept);
        }
    }
}

static void multiply(const Tile *tile, Line *lines, Line *by) {
    for (int64_t key = tile->from; key < tile->to; key++)
        EACH(v, tile->vectors) lines[key][v] *= by[key][v];
}

typedef struct {
    float *queries, *keys, *values, *table;
} Tensors;

/* Without `slopes`, writes `mixed`. With them, `mixed` is a gradient, and the inputs' own are added
   to `slopes`. Returns 1 if it ran out of memory. */
static int attend_rows(int64_t count, const Row *rows, int64_t radius, const void *extra,
                       Dropout dropout, Tensors inputs, float *mixed, const Tensors *slopes) {
    void *chain = NULL;
    int failed = 0;
    int64_t longest = 2 * radius + 1;
    EACH(row, count) if (rows[row].keys > longest) longest = rows[row].keys;
    Line *weights = RESERVE(Line, longest), *of_weights = RESERVE(Line, longest), lines[HEAD];
    Line *used = dropout.dropped ? RESERVE(Line, longest) : weights; /* After dropout. */
    Tile tile = {radius, inputs.table, extra, RESERVE(Line, longest)};
    if (!failed) EACH(row, count) EACH(head, HEADS) {
        tile.row = rows[row], tile.head = head;
        for (tile.place = 0; tile.place < tile.row.queries; tile.place += TILE) {
            tile.count = least(tile.row.queries - tile.place, TILE);
            tile.vectors = vectors_for(tile.count), tile.from = 0, tile.to = tile.row.keys;
            narrow(&tile);
            const int64_t own = (tile.row.first_query + tile.place) * WIDTH + head * HEAD;
            const int64_t seen = (tile.row.first_key + tile.from) * WIDTH + head * HEAD;
            load(tile.queries, tile.rows = inputs.queries + own, tile.count, SCALE);
            against(&tile, weights, inputs.keys + seen, tile.queries);
            to_weights(&tile, weights);
            if (slopes) {
                load(lines, mixed + own, tile.count, 1);
                against(&tile, of_weights, inputs.values + seen, lines);
            }
            if (dropout.dropped) {
                draw_factors(&tile, dropout, used);
                if (slopes) multiply(&tile, of_weights, used);
                multiply(&tile, used, weights);
            }
            clear(lines, HEAD);
            if (!slopes) {
                add_mixed(&tile, lines, inputs.values + seen, used);
                unload(mixed + own, lines, tile.count, 1);
                continue;
            }
            const int64_t keys = tile.to - tile.from;
            add_rows(slopes->values + seen, keys, WIDTH, used + tile.from, mixed + own, tile.count, 1);
            to_slopes(&tile, weights, of_weights, lines, slopes->table);
            add_rows(slopes->keys + seen, keys, WIDTH, of_weights + tile.from, tile.rows, tile.count, SCALE);
            add_mixed(&tile, lines, inputs.keys + seen, of_weights);
            unload(slopes->queries + own, lines, tile.count, SCALE);
        }
    }
    release(chain);
    return failed;
}

int attention_forward(int64_t count, const Row *rows, int64_t radius, const void *extra,
                      const Dropout *dropout, const Tensors *inputs, float *mixed) {
    return attend_rows(count, rows, radius, extra, *dropout, *inputs, mixed, NULL);
}

int attention_backward(int64_t count, const Row *rows, int64_t radius, const void *extra,
                       const Dropout *dropout, const Tensors *inputs, float *gradient,
                       const Tensors *slopes) {
    return attend_rows(count, rows, radius, extra, *dropout, *inputs, gradient, slopes);
}
