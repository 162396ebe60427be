/* The span model's stick-breaking attention. Each lane is a query, and all meet the same key. */

#include "lanes.h"

#define SIDE (WIDTH / 2)
#define MASKED -1e9f

/* One head, looking from the token at 0 towards the one at (length - 1) * step. */
static void attend(int64_t length, int64_t step, const float *queries, const int64_t *words,
                   int64_t radius, const float *ramp, float same_word_bias, float *out) {
    const float scale = 1 / __builtin_sqrtf(HEAD);
    for (int64_t first = 0; first < length; first += LANES) {
        int lanes = length - first < LANES ? length - first : LANES;
        floats query[HEAD] = {0}, mixed[HEAD] = {0}, word = {0}, left = all(1);
        for (int lane = 0; lane < lanes; lane++) {
            int64_t at = (first + lane) * step;
            word[lane] = words[at];
            for (int d = 0; d < HEAD; d++) query[d][lane] = queries[at * 3 * WIDTH + d];
        }
        for (int64_t j = first + 1; j < length; j++) {
            const float *key = queries + j * step * 3 * WIDTH + SIDE, *value = key + SIDE;
            int64_t offset = radius + LANES - (j - first);
            floats score = {0};
#pragma GCC unroll 16
            for (int d = 0; d < HEAD; d++) score += query[d] * key[d];
            score = score * scale + *(const floats *)(ramp + (offset > 0 ? offset : 0));
            score += where(word == (float)words[j * step], all(same_word_bias), all(0));
            floats passed = left / (1 + exponential(score)), taken = left - passed;
            left = where(passed < 1e-10f, all(0), passed); /* Or it could become subnormal. */
#pragma GCC unroll 16
            for (int d = 0; d < HEAD; d++) mixed[d] += taken * value[d];
        }
        for (int lane = 0; lane < lanes; lane++)
            for (int d = 0; d < HEAD; d++) out[(first + lane) * step * WIDTH + d] = mixed[d][lane];
    }
}

/* `projected` is [tokens, side, query or key or value, head, HEAD], with the rows end to end. */
void nearest(int64_t rows, const int64_t *lengths, const int64_t *words, const float *projected,
             int64_t radius, const float *distance_bias, const float *same_word_bias, float *out) {
    for (int head = 0; head < HEADS; head++) {
        /* Biases by falling distance, so that one load gives each lane its own. */
        float ramp[radius + 2 * LANES];
        for (int64_t at = 0, distance = radius + LANES; at < radius + 2 * LANES; at++, distance--) {
            int64_t clipped = distance < radius ? distance : radius;
            ramp[at] = distance > 0 ? distance_bias[head * radius + clipped - 1] : MASKED;
        }
        int leftward = head / (HEADS / 2), column = leftward * 3 * SIDE + head % (HEADS / 2) * HEAD;
        for (int64_t row = 0, start = 0; row < rows; start += lengths[row++]) {
            int64_t from = start + leftward * (lengths[row] - 1);
            attend(lengths[row], leftward ? -1 : 1, projected + from * 3 * WIDTH + column,
                   words + from, radius, ramp, same_word_bias[head],
                   out + from * WIDTH + head * HEAD);
        }
    }
}
