/* The likelihood of each output over all of the cursor's paths, as in transducer/cursor.py.

A node is a pair of an output token and a place in the source. Going back, each way out of a node
has an expected count, from which its slopes follow. Once the model has found its alignment most
nodes have none, and are passed over. */

#pragma once

#include <math.h>
#include <string.h>

#include "memory.h"
#include "tiles.h"

enum { SKIP, COPY, FLIP, INSERT, REPLACE, JUMP, LAND, CASE, GATES }; /* The words follow these. */
#define NEVER -1e4f
#define NEGLIGIBLE 1e-6
#define QUEUE 48

typedef struct {
    float *outputs, *sources, *landing; /* [rows][tokens][hidden], [rows][places][hidden], by node */
    float *match, *weight, *bias;       /* [matches][hidden], [outs][hidden], [outs] */
} Layers;

typedef struct {
    const int64_t *lengths; /* [rows][2]: its tokens and its places */
    const int64_t *wanted;  /* [rows][tokens][2]: the word, or -1 if only a copy will do; capital */
    const int64_t *allowed; /* [rows][places][action] */
    const int64_t *matches, *copies; /* By node. A copy is COPY, FLIP, or 0 if there is none. */
    const float *transposed;         /* Of the weight. */
} Batch;

typedef struct {
    double chance[GATES], stay, emitted; /* `emitted` is that of the wanted word and its case. */
    double before, there; /* The cursor, before it moves and when it writes, as shares of 1. */
    double total;         /* The chance of its token, at a token's first node. */
} Node;

typedef struct {
    Layers in;
    Batch batch;
    int64_t tokens, places, hidden, outs, count, queued[QUEUE];
    float *joint, *logits; /* Of the queued nodes. */
} Lattice;

int64_t doubles_in_node(void) { return sizeof(Node) / sizeof(double); }

static inline int64_t source_of(const Lattice *l, int64_t node) {
    return node / (l->tokens * l->places) * l->places + node % l->places;
}

/* The queued nodes' logits, with each word's turned into its chance. */
static void score_queue(Lattice *l) {
    const int64_t hidden = l->hidden, outs = l->outs;
    EACH(at, l->count) {
        const int64_t node = l->queued[at];
        const floats *output = (floats *)(l->in.outputs + node / l->places * hidden);
        const floats *source = (floats *)(l->in.sources + source_of(l, node) * hidden);
        const floats *match = (floats *)(l->in.match + l->batch.matches[node] * hidden);
        EACH(v, hidden / LANES) {
            floats sum = output[v] + source[v] + match[v];
            ((floats *)(l->joint + at * hidden))[v] = where(sum < 0, all(0), sum);
        }
        memcpy(l->logits + at * outs, l->in.bias, outs * sizeof(float));
    }
    add_times(l->logits, (Matrix){l->joint, l->count, hidden, hidden, 1}, l->batch.transposed, outs);
    EACH(at, l->count) {
        float gates[GATES], *logits = l->logits + at * outs;
        floats *line = (floats *)logits, most = all(NEVER), sum = {0};
        EACH(gate, GATES) gates[gate] = logits[gate], logits[gate] = NEVER;
        EACH(v, outs / LANES) most = where(line[v] > most, line[v], most);
        const float top = largest(most);
        EACH(v, outs / LANES) sum += line[v] = exponential(line[v] - top);
        const float share = 1 / total(sum);
        EACH(v, outs / LANES) line[v] *= share;
        memcpy(logits, gates, sizeof gates);
    }
}

static inline double logistic(float x) { return 1 / (1 + (double)expf(-x)); }

/* All of the queued nodes' chances but that of landing, which stays a logit. */
static void fill_queue(Lattice *l, Node *nodes) {
    score_queue(l);
    EACH(at, l->count) {
        const int64_t node = l->queued[at], *wanted = l->batch.wanted + node / l->places * 2;
        const int64_t *allowed = l->batch.allowed + source_of(l, node) * JUMP;
        const float *logits = l->logits + at * l->outs;
        double *chance = nodes[node].chance, sum = 0;
        float top = logits[INSERT];
        EACH(a, JUMP) if (allowed[a] && logits[a] > top) top = logits[a];
        EACH(a, JUMP) sum += chance[a] = allowed[a] ? expf(logits[a] - top) + 1e-30 : 0;
        EACH(a, JUMP) chance[a] /= sum;
        chance[JUMP] = logistic(logits[JUMP]), nodes[node].stay = logistic(-logits[JUMP]);
        chance[LAND] = logits[LAND] + l->in.landing[node];
        chance[CASE] = logistic(wanted[1] ? logits[CASE] : -logits[CASE]);
        nodes[node].emitted = wanted[0] < 0 ? 0 : logits[GATES + wanted[0]] * chance[CASE];
    }
    l->count = 0;
}

static inline double copied(const Lattice *l, const Node *nodes, int64_t node) {
    return l->batch.copies[node] ? nodes[node].chance[l->batch.copies[node]] : 0;
}

static double jumped(const Node *line, int64_t places) {
    double sum = 0;
    EACH(j, places) sum += line[j].before * line[j].chance[JUMP];
    return sum;
}

/* Take `cursor` past the token whose first node is given, and return that token's chance. */
static double advance(const Lattice *l, Node *nodes, int64_t first, int64_t places, double *cursor) {
    Node *line = nodes + first;
    double top = -INFINITY, sum = 0, total = 1e-300, skipping = 0, moving = 0;
    EACH(j, places) line[j].before = cursor[j], top = fmax(top, line[j].chance[LAND]);
    EACH(j, places) sum += line[j].chance[LAND] = exp(line[j].chance[LAND] - top);
    const double jumps = jumped(line, places);
    EACH(j, places) {
        double *chance = line[j].chance, emitted = line[j].emitted;
        chance[LAND] /= sum;
        double there = line[j].there = cursor[j] * line[j].stay + jumps * chance[LAND] + skipping;
        total += cursor[j] = there * chance[INSERT] * emitted + moving;
        skipping = there * chance[SKIP];
        moving = there * (chance[REPLACE] * emitted + copied(l, nodes, first + j));
    }
    EACH(j, places) cursor[j] /= total;
    return line->total = total;
}

#define OPEN_LATTICE \
    void *chain = NULL; \
    int failed = 0; \
    Lattice lattice = {*in, *batch, tokens, places, hidden, outs}, *l = &lattice; \
    l->joint = RESERVE(float, QUEUE * hidden), l->logits = RESERVE(float, QUEUE * outs); \
    double *cursor = RESERVE(double, places + 1)

int64_t lattice_forward(int64_t rows, int64_t tokens, int64_t places, int64_t hidden, int64_t outs,
                        const Layers *in, const Batch *batch, Node *nodes, float *losses) {
    OPEN_LATTICE;
    if (failed) return release(chain), 1;
    EACH(row, rows) EACH(t, batch->lengths[2 * row]) EACH(j, batch->lengths[2 * row + 1]) {
        l->queued[l->count++] = (row * tokens + t) * places + j;
        if (l->count == QUEUE) fill_queue(l, nodes);
    }
    fill_queue(l, nodes);
    EACH(row, rows) {
        const int64_t own = batch->lengths[2 * row + 1];
        double loss = 0;
        EACH(j, own) cursor[j] = j == 0;
        EACH(t, batch->lengths[2 * row])
            loss -= log(advance(l, nodes, (row * tokens + t) * places, own, cursor));
        losses[row] = loss;
    }
    return release(chain), 0;
}

typedef struct {
    float gates[GATES], words; /* `words` is the weight of the wanted word's cross-entropy. */
} Slopes;

static void unwind_queue(Lattice *l, const Slopes *slopes, const Layers *of, float *of_joint) {
    const int64_t hidden = l->hidden, outs = l->outs, count = l->count;
    score_queue(l);
    EACH(at, count) {
        const int64_t word = l->batch.wanted[l->queued[at] / l->places * 2];
        float *logits = l->logits + at * outs;
        floats *line = (floats *)logits;
        if (word >= 0) logits[GATES + word] -= 1;
        EACH(v, outs / LANES) line[v] *= slopes[at].words;
        memcpy(logits, slopes[at].gates, sizeof slopes[at].gates);
        EACH(v, outs / LANES) ((floats *)of->bias)[v] += line[v];
    }
    memset(of_joint, 0, count * hidden * sizeof(float));
    add_times(of_joint, (Matrix){l->logits, count, outs, outs, 1}, l->in.weight, hidden);
    add_times(of->weight, (Matrix){l->logits, outs, 1, count, outs}, l->joint, hidden);
    EACH(at, count) {
        const int64_t node = l->queued[at];
        floats *output = (floats *)(of->outputs + node / l->places * hidden);
        floats *source = (floats *)(of->sources + source_of(l, node) * hidden);
        floats *match = (floats *)(of->match + l->batch.matches[node] * hidden);
        EACH(v, hidden / LANES) {
            const int64_t place = at * hidden / LANES + v;
            floats slope = where(((floats *)l->joint)[place] > 0, ((floats *)of_joint)[place], all(0));
            output[v] += slope, source[v] += slope, match[v] += slope;
        }
        of->landing[node] = slopes[at].gates[LAND];
    }
    l->count = 0;
}

/* `of` comes as zeros. `cursor` holds the chance of the rest of the output from each place. */
int64_t lattice_backward(int64_t rows, int64_t tokens, int64_t places, int64_t hidden, int64_t outs,
                         const Layers *in, const Batch *batch, const Node *nodes,
                         const float *of_losses, const Layers *of) {
    OPEN_LATTICE;
    double *onwards = RESERVE(double, places + 1); /* The same, from where it writes. */
    float *of_joint = RESERVE(float, QUEUE * hidden);
    Slopes slopes[QUEUE];
    if (failed) return release(chain), 1;
    EACH(row, rows) {
        const int64_t own = batch->lengths[2 * row + 1];
        EACH(j, own + 1) cursor[j] = j < own, onwards[j] = 0;
        for (int64_t t = batch->lengths[2 * row] - 1; t >= 0; t--) {
            const int64_t first = (row * tokens + t) * places;
            const Node *line = nodes + first;
            double landing = 0, jumps = jumped(line, own);
            for (int64_t j = own - 1; j >= 0; j--) {
                const double *chance = line[j].chance, emitted = line[j].emitted;
                cursor[j] /= line->total;
                onwards[j] = chance[INSERT] * emitted * cursor[j] + chance[SKIP] * onwards[j + 1] +
                             (chance[REPLACE] * emitted + copied(l, nodes, first + j)) * cursor[j + 1];
                landing += chance[LAND] * onwards[j];
            }
            EACH(j, own) {
                const Node *one = line + j;
                const double *chance = one->chance;
                double counts[JUMP] = {0}, slope[GATES];
                counts[batch->copies[first + j]] = copied(l, nodes, first + j) * cursor[j + 1];
                counts[SKIP] = chance[SKIP] * onwards[j + 1];
                counts[INSERT] = chance[INSERT] * one->emitted * cursor[j];
                counts[REPLACE] = chance[REPLACE] * one->emitted * cursor[j + 1];
                EACH(a, JUMP) slope[a] = one->there * (chance[a] * onwards[j] - counts[a]);
                const double words = one->there * (counts[INSERT] + counts[REPLACE]);
                slope[JUMP] = one->before * one->stay * chance[JUMP] * (onwards[j] - landing);
                slope[LAND] = jumps * chance[LAND] * (landing - onwards[j]);
                slope[CASE] = words * (1 - chance[CASE]) * (batch->wanted[first / places * 2 + 1] ? -1 : 1);
                cursor[j] = one->stay * onwards[j] + chance[JUMP] * landing;
                double size = words;
                EACH(gate, GATES) size += fabs(slope[gate]);
                if (size < NEGLIGIBLE) continue;
                EACH(gate, GATES) slopes[l->count].gates[gate] = of_losses[row] * slope[gate];
                slopes[l->count].words = words < NEGLIGIBLE ? 0 : of_losses[row] * words;
                l->queued[l->count++] = first + j;
                if (l->count == QUEUE) unwind_queue(l, slopes, of, of_joint);
            }
        }
    }
    unwind_queue(l, slopes, of, of_joint);
    return release(chain), 0;
}
