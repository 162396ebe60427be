/* The Transformer's weights, for attention.h. It follows transformer/layers.py and positions.py.

The table is [2 * radius + 1][HEAD + 1]: a key and a bias for each clipped distance, from a key
`radius` ahead to one as far behind. `extra` is an int64, which says whether later keys are hidden. */

#include "attention.h"

#define HIDDEN (-__builtin_inff())

/* The keys that are nearer to each query than the radius. */
#define EACH_NEAR(tile) \
    EACH(token, (tile)->count) \
        for (int64_t place = (tile)->place + token, bin = least(2 * radius - 1, place + radius), \
                     key = place + radius - bin; bin > 0 && key < (tile)->to; bin--, key++)

static inline int is_causal(const Tile *tile) { return *(const int64_t *)tile->extra != 0; }

static void narrow(Tile *tile) {
    if (is_causal(tile)) tile->to = tile->place + tile->count;
}

static void to_weights(Tile *tile, Line *scores) {
    const int64_t radius = tile->radius, bins = 2 * radius + 1;
    const float ahead = is_causal(tile) ? 0 : -HIDDEN;
    Line *terms = tile->spare;
    EACH(bin, bins) EACH(v, VECTORS) terms[bin][v] = all(SCALE * tile->table[bin * (HEAD + 1) + HEAD]);
    add_product(terms, (Matrix){tile->table, bins, HEAD + 1, HEAD, 1}, tile->queries, tile->vectors);
    EACH_NEAR(tile) LANE(scores[key], token) += LANE(terms[bin], token);
    EACH(v, tile->vectors) {
        floats distance = places_of(tile, v), most = all(HIDDEN), sum = {0};
        for (int64_t key = 0; key < tile->to; key++, distance -= 1) {
            floats far = where(distance <= (float)-radius, terms[0][v], all(0));
            floats score = scores[key][v] + where(distance >= (float)radius, terms[bins - 1][v], far);
            scores[key][v] = score = where(distance < -ahead, all(HIDDEN), score);
            most = where(score > most, score, most);
        }
        EACH(key, tile->to) {
            floats score = scores[key][v] - most; /* The rest would be subnormal in a gradient. */
            sum += scores[key][v] = where(score < -40.f, all(0), exponential(score));
        }
        floats share = 1 / sum;
        EACH(key, tile->to) scores[key][v] *= share;
    }
}

static void to_slopes(Tile *tile, Line *weights, Line *slopes, Line *of_queries, float *of_table) {
    const int64_t radius = tile->radius, bins = 2 * radius + 1;
    Line *terms = tile->spare;
    clear(terms, bins);
    EACH(v, tile->vectors) {
        floats distance = places_of(tile, v), mean = {0}, ahead = {0}, behind = {0};
        EACH(key, tile->to) mean += weights[key][v] * slopes[key][v];
        for (int64_t key = 0; key < tile->to; key++, distance -= 1) {
            floats slope = slopes[key][v] = weights[key][v] * (slopes[key][v] - mean);
            ahead += where(distance <= (float)-radius, slope, all(0));
            behind += where(distance >= (float)radius, slope, all(0));
        }
        terms[0][v] = ahead, terms[bins - 1][v] = behind;
    }
    EACH_NEAR(tile) LANE(terms[bin], token) = LANE(slopes[key], token);
    add_product(of_queries, (Matrix){tile->table, HEAD, 1, bins, HEAD + 1}, terms, tile->vectors);
    add_rows(of_table, bins, HEAD + 1, terms, tile->rows, tile->count, SCALE);
    EACH(bin, bins) {
        floats sum = {0};
        UNROLLED EACH(v, VECTORS) sum += terms[bin][v];
        of_table[bin * (HEAD + 1) + HEAD] += SCALE * sum_of(sum);
    }
}
