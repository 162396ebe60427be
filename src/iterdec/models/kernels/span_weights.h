/* The span model's weights, by stick-breaking, for attention.h. It follows span/attention.py.

The table is [HEADS][radius + 1]: a bias for each distance from 1, and then one for the same word.
`extra` has a `Key` for each token. */

#include "attention.h"

typedef struct {
    float word, noise[HEADS];
} Key;

static inline int step_of(const Tile *tile) { return tile->head < HEADS / 2 ? 1 : -1; }

/* The keys on the head's side that are nearer to each query than the radius. */
#define EACH_NEAR(tile) \
    EACH(token, (tile)->count) \
        for (int64_t distance = 1, key = (tile)->place + token + step; \
             distance < radius && key >= 0 && key < (tile)->to; distance++, key += step)

static void narrow(Tile *tile) {
    if (step_of(tile) > 0) tile->from = tile->place;
    else tile->to = tile->place + tile->count;
}

static inline floats words_of(const Tile *tile, const Key *keys, int vector) {
    floats words = {0};
    EACH(lane, least(tile->count - vector * LANES, LANES))
        words[lane] = keys[tile->place + vector * LANES + lane].word;
    return words;
}

/* Leaves each key's share of what was left, which is sigmoid(score), in the spare lines. */
static void to_weights(Tile *tile, Line *scores) {
    const int64_t radius = tile->radius, step = step_of(tile);
    const Key *keys = (const Key *)tile->extra + tile->row.first_key;
    const float *biases = tile->table + tile->head * (radius + 1), far = biases[radius - 1];
    EACH_NEAR(tile) LANE(scores[key], token) += biases[distance - 1] - far;
    EACH(v, tile->vectors) {
        int64_t key = step > 0 ? tile->from : tile->to - 1;
        floats words = words_of(tile, keys, v), rest = all(1), same = all(biases[radius]);
        floats distance = (float)step * ((float)key - places_of(tile, v));
        for (; key >= tile->from && key < tile->to; key += step, distance += 1) {
            floats score = scores[key][v] + (far + keys[key].noise[tile->head]);
            score += where(words == keys[key].word, same, all(0));
            floats odds = where(distance > 0, exponential(score), all(0)), passed = 1 / (1 + odds);
            scores[key][v] = rest * (tile->spare[key][v] = odds * passed);
            rest *= passed;
            rest = where(rest < 1e-17f, all(0), rest);
        }
    }
}

static void to_slopes(Tile *tile, Line *weights, Line *slopes, Line *of_queries, float *of_table) {
    const int64_t radius = tile->radius, step = step_of(tile);
    const Key *keys = (const Key *)tile->extra + tile->row.first_key;
    float *of_biases = of_table + tile->head * (radius + 1);
    EACH(v, tile->vectors) {
        int64_t key = step > 0 ? tile->to - 1 : tile->from;
        floats words = words_of(tile, keys, v), from_here_on = {0}, far = {0}, same = {0};
        floats distance = (float)step * ((float)key - places_of(tile, v));
        for (; key >= tile->from && key < tile->to; key -= step, distance -= 1) {
            floats weighted = weights[key][v] * slopes[key][v];
            from_here_on += weighted;
            floats slope = slopes[key][v] = weighted - tile->spare[key][v] * from_here_on;
            far += where(distance >= (float)radius, slope, all(0));
            same += where(words == keys[key].word, slope, all(0));
        }
        of_biases[radius - 1] += sum_of(far), of_biases[radius] += sum_of(same);
    }
    EACH_NEAR(tile) of_biases[distance - 1] += LANE(slopes[key], token);
}
