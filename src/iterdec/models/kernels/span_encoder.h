/* The span model's encoder, one input at a time. It follows span/network.py and attention.py. */

#include "tiles.h"

#define SIDE (WIDTH / 2)
#define MASKED -1e9f
#define BIAS_SCALE 8

enum { PAD, UNKNOWN, START, STOP, HALT };

typedef struct {
    int64_t vocabulary, hidden, radius, layers, passes;
} Shape;

/* Weights come as pointers in the order of torch's `parameters()`, which a run's format fixes. */
typedef struct {
    Affine norm;
    const float *distance_bias, *same_word_bias, *project_in, *project_out;
    FeedForward feed_forward;
} Layer;

typedef struct {
    const float *embedding;
    Layer layers[]; /* And then the last norm. */
} Encoder;

/* An input with its two markers. Its states are a tile of WIDTH lines after another. */
typedef struct {
    const int64_t *ids;
    int64_t length;
    Line *states;
} Input;

static inline int64_t tiles_for(int64_t tokens) { return (tokens + TILE - 1) / TILE; }

#define EACH_TILE(input) \
    for (int64_t tile = 0, vectors; \
         vectors = vectors_for((input).length - tile * TILE), tile * TILE < (input).length; tile++)

/* A tile's features before attention: [side][query, key or value][head][HEAD], then its words. */
#define PROJECTED (3 * WIDTH + 1)

static inline int any(ints test) {
    int found = 0;
    EACH(lane, LANES) found |= test[lane];
    return found;
}

/* One head's output for one tile of queries, meeting the keys outward, a tile at a time. */
static __attribute__((noinline)) void
attend(Line *mixed, Line *projected, int64_t length, int64_t tile, int head, const Layer *layer,
       int64_t radius) {
    const int leftward = head / (HEADS / 2), step = leftward ? -1 : 1;
    const int64_t column = leftward * 3 * SIDE + head % (HEADS / 2) * HEAD;
    const int vectors = vectors_for(length - tile * TILE);
    const float scale = 1 / __builtin_sqrtf(HEAD), *biases = layer->distance_bias + head * radius;
    const floats same_word_bias = all(BIAS_SCALE * layer->same_word_bias[head]);
    Line *own = projected + tile * PROJECTED, left, scores[TILE];
    EACH(token, TILE) LANE(left, token) = tile * TILE + token < length;
    clear(mixed, HEAD);
    for (int64_t other = tile; other >= 0 && other * TILE < length; other += step) {
        Line *theirs = projected + other * PROJECTED;
        int64_t keys = least(length - other * TILE, TILE), apart = (other - tile) * TILE;
        /* A key's bias for each query is one load from here. Far off, they are all the same. */
        float ramp[2 * TILE];
        EACH(at, 2 * TILE) ramp[at] = BIAS_SCALE * biases[radius - 1];
        if (step * apart < TILE + radius) EACH(at, 2 * TILE) {
            int64_t distance = step * (apart + TILE - at);
            ramp[at] = distance > 0 ? BIAS_SCALE * biases[least(distance, radius) - 1] : MASKED;
        }
        clear(scores, keys);
        Matrix matrix = {(float *)theirs[column + SIDE], keys, 1, HEAD, TILE};
        add_product(scores, matrix, own + column, vectors);
        int going = 0;
        EACH(v, vectors) {
            floats rest = left[v], words = own[3 * WIDTH][v];
            for (int64_t key = leftward ? keys - 1 : 0; key >= 0 && key < keys; key += step) {
                floats score = scores[key][v] * scale + ((floats *)(ramp + TILE - key))[v];
                score += where(words == LANE(theirs[3 * WIDTH], key), same_word_bias, all(0));
                floats passed = rest * (1 / (1 + exponential(score)));
                scores[key][v] = rest - passed;
                rest = where(passed < 1e-10f, all(0), passed); /* Or it could become subnormal. */
            }
            left[v] = rest, going |= any(rest != 0);
        }
        matrix = (Matrix){(float *)theirs[column + 2 * SIDE], HEAD, TILE, keys, 1};
        add_product(mixed, matrix, scores, vectors);
        if (!going) break; /* Every query has given all of its weight away. */
    }
}

static inline int64_t spare_to_encode(const Shape *shape, int64_t length) {
    return WIDTH + shape->hidden + tiles_for(length) * PROJECTED;
}

static inline const float *embedded(const Encoder *encoder, const Shape *shape, int64_t id) {
    return encoder->embedding + (id < shape->vocabulary ? id : UNKNOWN) * WIDTH;
}

/* Fills in the input's states, and copies them to `out`, [length][WIDTH]. */
static __attribute__((noinline)) void
encode_one(const Encoder *encoder, const Shape *shape, Input input, Line *spare, float *out) {
    Line *projected = spare + WIDTH + shape->hidden;
    clear(input.states, tiles_for(input.length) * WIDTH);
    EACH(at, input.length) {
        const float *word = embedded(encoder, shape, input.ids[at]);
        EACH(i, WIDTH) LANE(input.states[at / TILE * WIDTH + i], at % TILE) = word[i];
        LANE(projected[at / TILE * PROJECTED + 3 * WIDTH], at % TILE) = input.ids[at];
    }
    EACH(number, shape->layers * shape->passes) {
        const Layer *layer = encoder->layers + number % shape->layers;
        EACH_TILE(input) {
            normalise(spare, layer->norm, input.states + tile * WIDTH, vectors);
            Affine in = {layer->project_in};
            affine(projected + tile * PROJECTED, 3 * WIDTH, in, spare, WIDTH, vectors);
        }
        EACH_TILE(input) {
            Line *states = input.states + tile * WIDTH;
            EACH(head, HEADS)
                attend(spare + head * HEAD, projected, input.length, tile, head, layer, shape->radius);
            add_affine(states, WIDTH, (Affine){layer->project_out}, spare, WIDTH, vectors);
            add_feed_forward(states, &layer->feed_forward, shape->hidden, spare, vectors);
        }
    }
    EACH_TILE(input) {
        Line *states = input.states + tile * WIDTH;
        normalise(states, encoder->layers[shape->layers].norm, states, vectors);
        EACH(token, least(input.length - tile * TILE, TILE))
            EACH(i, WIDTH) out[(tile * TILE + token) * WIDTH + i] = LANE(states[i], token);
    }
}
