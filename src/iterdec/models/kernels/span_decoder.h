/* The span model's decoder, on a tile of programs at once. It follows span/network.py. */

#pragma once

#include <math.h>

#include "memory.h"
#include "span_encoder.h"

enum { FORWARD, BACKWARD, EMIT };

typedef struct {
    const float *kind_embedding, *ends_in, *from_input, *from_state, *input_bias, *state_bias;
    Affine attend;
    const float *context_in;
    FeedForward feed_forward;
    Affine norm, start_query, token_logits, end_hidden, end_query;
} Decoder;

typedef struct {
    int64_t kind, token, first, last;
} Action;

/* A program under way. With its input, the action and `carried` decide all that follows. */
typedef struct {
    Action action;
    float carried[WIDTH];
} State;

typedef struct {
    Input input;
    float *memory; /* The input's states again, as [length][WIDTH]. */
    State state;
    double score;
    const float *noise; /* In training, for its attention to the input. */
} Program;

/* The model, and room to work. Each group of lines has a lane for each program. */
typedef struct {
    const Encoder *encoder;
    const Decoder *decoder;
    const Shape *shape;
    Line *features; /* 3 * WIDTH lines. The first WIDTH hold the decoder's states. */
    Line *queries;  /* HEADS * query_width */
    Line *spare;    /* spare_to_decode */
    float *scores;  /* For each head, and at least 4 times, the longest input in whole tiles. */
} Bench;

static inline int64_t query_width(const Shape *shape) { return WIDTH + 2 * shape->radius + 1; }

static inline int64_t spare_to_decode(const Shape *shape) {
    return (HEADS + 7) * WIDTH + shape->hidden + shape->vocabulary;
}

static Bench set_up(const Encoder *encoder, const Shape *shape, int64_t tiles, void **chain, int *failed) {
    Bench bench = {encoder, (const Decoder *)(&encoder->layers[shape->layers].norm + 1), shape};
    bench.features = reserve(chain, failed, 3 * WIDTH * sizeof(Line));
    bench.queries = reserve(chain, failed, HEADS * query_width(shape) * sizeof(Line));
    bench.spare = reserve(chain, failed, spare_to_decode(shape) * sizeof(Line));
    bench.scores = reserve(chain, failed, (HEADS + 2) * tiles * sizeof(Line));
    return bench;
}

static __attribute__((noinline)) void put(Line *lines, int lane, const float *values) {
    EACH(i, WIDTH) LANE(lines[i], lane) = values[i];
}

/* Scores an input's places for `count` of one lane's queries. Returns the length of each row. */
static __attribute__((noinline)) int64_t
point(const Bench *bench, Input input, int lane, int count, int64_t anchor) {
    const int64_t radius = bench->shape->radius, room = tiles_for(input.length) * TILE;
    const int64_t across = query_width(bench->shape) * TILE;
    const float *queries = &LANE(bench->queries, lane), scale = 1 / __builtin_sqrtf(WIDTH);
    Line content[HEADS];
    EACH_TILE(input) {
        clear(content, count);
        Matrix matrix = {queries, count, across, WIDTH, TILE};
        add_product(content, matrix, input.states + tile * WIDTH, vectors);
        EACH(query, count) EACH(token, TILE) {
            int64_t at = tile * TILE + token, bin = least(at - anchor, radius) + radius;
            float distance = queries[query * across + (WIDTH + (bin > 0 ? bin : 0)) * TILE];
            float score = LANE(content[query], token) * scale + distance;
            bench->scores[query * room + at] = at < input.length ? score : MASKED;
        }
    }
    return room;
}

static int64_t likeliest(const float *scores, int64_t count) {
    int64_t best = 0;
    float most = scores[0];
    EACH(at, count) if (scores[at] > most) best = at, most = scores[at];
    return best;
}

/* Turns whole vectors of scores into exp(score - most), and returns their sum. */
static __attribute__((noinline)) float exponentiate(float *scores, int64_t count, float most) {
    floats sums = {0}, *vectors = (floats *)scores;
    EACH(v, count / LANES) sums += vectors[v] = exponential(vectors[v] - most);
    float total = 0;
    EACH(lane, LANES) total += sums[lane];
    return total;
}

/* Feeds each program its last action, through the GRU. */
static __attribute__((noinline)) void recur(const Bench *bench, Program **programs, int count) {
    const Decoder *decoder = bench->decoder;
    const int vectors = vectors_for(count);
    Line *states = bench->features, *ends = states + WIDTH, *carried = bench->spare;
    Line *of_input = carried + WIDTH, *of_state = of_input + 3 * WIDTH;
    EACH(lane, count) {
        const Program *program = programs[lane];
        Action action = program->state.action;
        const float *token = embedded(bench->encoder, bench->shape, action.token);
        EACH(i, WIDTH) LANE(states[i], lane) = decoder->kind_embedding[action.kind * WIDTH + i] + token[i];
        put(ends, lane, program->memory + action.first * WIDTH);
        put(ends + WIDTH, lane, program->memory + action.last * WIDTH);
        put(carried, lane, program->state.carried);
    }
    add_affine(states, WIDTH, (Affine){decoder->ends_in}, ends, 2 * WIDTH, vectors);
    Affine from_input = {decoder->from_input, decoder->input_bias};
    Affine from_state = {decoder->from_state, decoder->state_bias};
    affine(of_input, 3 * WIDTH, from_input, states, WIDTH, vectors);
    affine(of_state, 3 * WIDTH, from_state, carried, WIDTH, vectors);
    EACH(i, 2 * WIDTH) EACH(v, vectors) of_input[i][v] = sigmoid(of_input[i][v] + of_state[i][v]);
    EACH(i, WIDTH) EACH(v, vectors) {
        floats reset = of_input[i][v], keep = of_input[WIDTH + i][v];
        floats sum = of_input[2 * WIDTH + i][v] + reset * of_state[2 * WIDTH + i][v];
        floats fresh = 2 * sigmoid(2 * sum) - 1; /* tanh */
        states[i][v] += carried[i][v] = fresh + keep * (carried[i][v] - fresh);
    }
    EACH(lane, count) EACH(i, WIDTH) programs[lane]->state.carried[i] = LANE(carried[i], lane);
}

/* Lets each program's state attend to its input. */
static __attribute__((noinline)) void read_inputs(const Bench *bench, Program **programs, int count) {
    const Decoder *decoder = bench->decoder;
    const int vectors = vectors_for(count);
    Line *states = bench->features, *contexts = bench->spare;
    affine(bench->queries, HEADS * query_width(bench->shape), decoder->attend, states, WIDTH, vectors);
    EACH(lane, count) {
        const Program *program = programs[lane];
        int64_t length = program->input.length;
        int64_t room = point(bench, program->input, lane, HEADS, program->state.action.last);
        EACH(head, HEADS) {
            float *weights = bench->scores + head * room, context[WIDTH] = {0};
            if (program->noise) EACH(at, length) weights[at] += program->noise[head * length + at];
            float share = 1 / exponentiate(weights, room, weights[likeliest(weights, length)]);
            EACH(at, length) if (weights[at] > 1e-10f) {
#pragma omp simd
                EACH(i, WIDTH) context[i] += share * weights[at] * program->memory[at * WIDTH + i];
            }
            put(contexts + head * WIDTH, lane, context);
        }
    }
    add_affine(states, WIDTH, (Affine){decoder->context_in}, contexts, HEADS * WIDTH, vectors);
    add_feed_forward(states, &decoder->feed_forward, bench->shape->hidden, bench->spare, vectors);
    normalise(states, decoder->norm, states, vectors);
}

static void ask_starts(const Bench *bench, int vectors) {
    const int64_t outs = 2 * query_width(bench->shape);
    affine(bench->queries, outs, bench->decoder->start_query, bench->features, WIDTH, vectors);
}

/* Scores one lane's forward and backward starts. Returns the length of each of the two rows. */
static int64_t point_at_starts(const Bench *bench, const Program *program, int lane) {
    int64_t room = point(bench, program->input, lane, 2, program->state.action.last);
    EACH(kind, 2) bench->scores[kind * room] = bench->scores[kind * room + program->input.length - 1] = MASKED;
    return room;
}

/* The likeliest word to emit or place to copy from. An emitted word leaves the cursor alone. */
static void choose_starts(const Bench *bench, Program **programs, int count) {
    const int64_t vocabulary = bench->shape->vocabulary;
    const int vectors = vectors_for(count);
    Line *logits = bench->spare, most, best, total;
    ask_starts(bench, vectors);
    affine(logits, vocabulary, bench->decoder->token_logits, bench->features, WIDTH, vectors);
    EACH(v, vectors) {
        floats top = logits[STOP][v], chosen = all(STOP), sum = {0};
        for (int64_t word = STOP; word < vocabulary; word++) {
            chosen = where(logits[word][v] > top, all(word), chosen);
            top = where(logits[word][v] > top, logits[word][v], top);
        }
        for (int64_t word = STOP; word < vocabulary; word++) sum += exponential(logits[word][v] - top);
        most[v] = top, best[v] = chosen, total[v] = sum;
    }
    EACH(lane, count) {
        Program *program = programs[lane];
        int64_t cursor = program->state.action.last, length = program->input.length;
        int64_t room = point_at_starts(bench, program, lane);
        float *starts = bench->scores, word = LANE(most, lane);
        int64_t start = likeliest(starts, 2 * room), place = start % room;
        int copies = starts[start] >= word && place > 0 && place < length - 1;
        float top = copies ? starts[start] : word;
        program->score -= logf(exponentiate(starts, 2 * room, top) + LANE(total, lane) * expf(word - top));
        program->state.action = copies ? (Action){start / room, PAD, place, place}
                                       : (Action){EMIT, LANE(best, lane), cursor, cursor};
    }
}

/* Makes the queries for the ends of copies, if there are any. */
static void ask_ends(const Bench *bench, Program **programs, int count) {
    const Decoder *decoder = bench->decoder;
    const int64_t hidden = bench->shape->hidden;
    const int vectors = vectors_for(count);
    int copies = 0;
    EACH(lane, count) {
        Action action = programs[lane]->state.action;
        copies += action.kind != EMIT;
        put(bench->features + WIDTH, lane, programs[lane]->memory + action.first * WIDTH);
        put(bench->features + 2 * WIDTH, lane, decoder->kind_embedding + action.kind * WIDTH);
    }
    if (!copies) return;
    affine(bench->spare, hidden, decoder->end_hidden, bench->features, 3 * WIDTH, vectors);
    rectify(bench->spare, hidden, vectors);
    affine(bench->queries, query_width(bench->shape), decoder->end_query, bench->spare, hidden, vectors);
}

/* Where each copy ends. It runs on until a place says to stop, by stick-breaking. */
static void choose_ends(const Bench *bench, Program **programs, int count) {
    ask_ends(bench, programs, count);
    EACH(lane, count) {
        Program *program = programs[lane];
        Action *action = &program->state.action;
        if (action->kind == EMIT) continue;
        point(bench, program->input, lane, 1, action->first);
        /* In doubles, so that the chance of even a very unlikely end is no zero. */
        double left = 1, most = 0, total = 0;
        int64_t step = action->kind == FORWARD ? 1 : -1, end = program->input.length - 1;
        for (int64_t at = action->first; at > 0 && at < end && left > 1e-10 * most; at += step) {
            double odds = exp(fmin(fmax(bench->scores[at] - 2, -700), 700));
            double chance = (left /= 1 + odds) * odds;
            if (chance > most) most = chance, action->last = at;
            total += chance;
        }
        program->score += log(most / total);
    }
}
