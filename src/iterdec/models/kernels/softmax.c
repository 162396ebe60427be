/* The Transformer's attention, for packed tokens. In prediction, each lane is a key.

A row has `room` places. Its keys are [room / LANES, WIDTH, LANES], and its values [room, WIDTH].
*/

#include "softmax_weights.h"

void store(int64_t tokens, const int64_t *rows, const int64_t *places, const float *new_keys,
           const float *new_values, int64_t room, float *restrict keys, float *restrict values) {
    for (int64_t token = 0; token < tokens; token++) {
        int64_t at = rows[token] * room + places[token], lane = at % LANES;
        float *key = keys + (at - lane) * WIDTH + lane;
        for (int d = 0; d < WIDTH; d++) key[d * LANES] = new_keys[token * WIDTH + d];
        for (int d = 0; d < WIDTH; d++) values[at * WIDTH + d] = new_values[token * WIDTH + d];
    }
}

/* One head's term for each clipped distance, from a key `radius` ahead to one as far behind. */
static inline void by_distance(const float *query, int64_t bins, const float *table, float *terms) {
    for (int first = 0; first < bins; first += LANES) {
        floats sum = *(const floats *)(table + HEAD * bins + first);
#pragma GCC unroll 16
        for (int d = 0; d < HEAD; d++)
            sum += query[d] * *(const floats *)(table + d * bins + first);
        *(floats *)(terms + first) = sum;
    }
}

/* One head's unscaled scores. */
static inline void score(const float *query, const floats *keys, int count, int place, int radius,
                         const float *terms, float *scores) {
    ints at;
#pragma GCC unroll 16
    for (int lane = 0; lane < LANES; lane++) at[lane] = lane;
    for (int first = 0; first < count; first += LANES, at += LANES, keys += WIDTH) {
        floats sum = where(at <= place - radius, all(terms[2 * radius]), all(terms[0]));
#pragma GCC unroll 16
        for (int d = 0; d < HEAD; d++) sum += query[d] * keys[d];
        *(floats *)(scores + first) = where(at < count, sum, all(HIDDEN));
    }
    /* So far, every key has the term of one of the two furthest distances. */
    int end = place + radius < count ? place + radius : count;
    for (int at = place < radius ? 0 : place - radius + 1; at < end; at++)
        scores[at] += terms[place + radius - at] - terms[0];
}

/* From scores to weights, not yet divided by their sums. Two loops let the heads overlap. */
static inline void weigh(int count, int64_t room, float *scores, float *sums) {
    const float scale = 1 / __builtin_sqrtf(HEAD);
    float most[HEADS];
    for (int head = 0; head < HEADS; head++) {
        floats *own = (floats *)(scores + head * room), highest = own[0];
        for (int block = 1; block * LANES < count; block++)
            highest = where(own[block] > highest, own[block], highest);
        most[head] = largest(highest);
    }
    for (int head = 0; head < HEADS; head++) {
        floats *own = (floats *)(scores + head * room), sum = {0};
        for (int block = 0; block * LANES < count; block++)
            sum += own[block] = exponential((own[block] - most[head]) * scale);
        sums[head] = total(sum);
    }
}

/* A token sees the first `counts[token]` places of its row. `table` has a key and then a bias for
each clipped distance: [HEAD + 1, bins]. `weights` is scratch: [HEADS, room]. */
void attend(int64_t tokens, const int64_t *rows, const int64_t *places, const int64_t *counts,
            const float *queries, int64_t radius, int64_t bins, const float *table, int64_t room,
            const float *keys, const float *values, float *weights, float *restrict out) {
    float terms[bins];
    for (int64_t token = 0; token < tokens; token++) {
        int64_t row = rows[token] * room * WIDTH;
        float sums[HEADS], mixed[HEADS][HEAD] = {0};
        for (int head = 0; head < HEADS; head++) {
            const float *query = queries + token * WIDTH + head * HEAD;
            by_distance(query, bins, table, terms);
            score(query, (const floats *)(keys + row) + head * HEAD, counts[token], places[token],
                  radius, terms, weights + head * room);
        }
        weigh(counts[token], room, weights, sums);
        for (int64_t at = 0; at < counts[token]; at++)
#pragma GCC unroll 4
            for (int head = 0; head < HEADS; head++)
#pragma omp simd
                for (int d = 0; d < HEAD; d++)
                    mixed[head][d] +=
                        weights[head * room + at] * values[row + at * WIDTH + head * HEAD + d];
        for (int head = 0; head < HEADS; head++)
            for (int d = 0; d < HEAD; d++)
                out[token * WIDTH + head * HEAD + d] = mixed[head][d] / sums[head];
    }
}
