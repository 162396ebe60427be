/* The search for programs that write given outputs. It follows span/alignment.py, which says why. */

#include "memory.h"
#include "span_decoder.h"

#define NOISES 4096 /* The places in `noise` from which a read may take its own. */

typedef struct {
    int64_t beam, action_cost, sure;
} Rules;

typedef struct Taken {
    Action action;
    const struct Taken *before;
} Taken;

typedef struct {
    Program program; /* First, so that a pointer to it is one to the whole. */
    struct Step *step;
    const Taken *taken;
    int64_t actions, point; /* How many it has taken, and how much of the output they wrote. */
    int64_t reach;          /* The most that the action under way can write. */
    double promise;
    float features[WIDTH]; /* The decoder's state, from an action's start to its end. */
} Beam;

typedef struct {
    Beam *beams; /* The most promising first. */
    int64_t count;
} Beams;

typedef struct Step {
    const int64_t *output;
    int64_t size, *to_come;
    Beams whole, begun; /* After each action, and after the start of the next. */
} Step;

typedef struct {
    Bench bench;
    Rules rules;
    Affine words; /* Those whose logits make up the total. */
    int64_t word_count, *reaches;
} Aligner;

/* The fewest actions that finish from each point. `runs` has room for twice the input. */
static void count_to_come(Step *step, Input input, int64_t *runs) {
    int64_t *ahead = runs, *back = runs + input.length;
    EACH(at, 2 * input.length) runs[at] = 0;
    for (int64_t point = step->size - 1; point >= 0; point--) {
        int64_t longest = 1, word = step->output[point];
        for (int64_t at = 1, mirror = input.length - 2; mirror; at++, mirror--) {
            ahead[at] = input.ids[at] == word ? ahead[at + 1] + 1 : 0;
            back[mirror] = input.ids[mirror] == word ? back[mirror - 1] + 1 : 0;
            if (ahead[at] > longest) longest = ahead[at];
            if (back[mirror] > longest) longest = back[mirror];
        }
        step->to_come[point] = 1 + step->to_come[point + longest];
    }
}

/* Fills in the longest valid copy from each forward and backward start, and returns the greatest. */
static int64_t find_reaches(const Beam *beam, int64_t *reaches) {
    const Input input = beam->program.input;
    const int64_t *wanted = beam->step->output + beam->point, left = beam->step->size - beam->point;
    int64_t longest = 0;
    EACH(kind, 2) EACH(first, input.length) {
        int64_t count = 0, at = first;
        while (count < left && at > 0 && at < input.length - 1 && input.ids[at] == wanted[count])
            count++, at += kind == FORWARD ? 1 : -1;
        if ((reaches[kind * input.length + first] = count) > longest) longest = count;
    }
    return longest;
}

/* Keeps a copy of `beam`, with this action and score, if it is promising enough at `point`. */
static __attribute__((noinline)) void
offer(const Aligner *aligner, Beams *kept, const Beam *beam, Action action, double score, int64_t point) {
    const double promise = score - aligner->rules.action_cost * beam->step->to_come[point];
    int64_t at = least(kept->count, aligner->rules.beam - 1);
    if (!(promise > (kept->count > at ? kept->beams[at].promise : -INFINITY))) return;
    for (kept->count = at + 1; at && promise > kept->beams[at - 1].promise; at--)
        kept->beams[at] = kept->beams[at - 1];
    Beam *new = kept->beams + at;
    *new = *beam, new->promise = promise, new->reach = point - beam->point;
    new->program.state.action = action, new->program.score = score;
}

static void offer_starts(const Aligner *aligner, Program **programs, int count) {
    const Bench *bench = &aligner->bench;
    const Affine layer = bench->decoder->token_logits;
    const int vectors = vectors_for(count);
    Line *logits = bench->spare, most, total;
    recur(bench, programs, count);
    read_inputs(bench, programs, count);
    ask_starts(bench, vectors);
    affine(logits, aligner->word_count, aligner->words, bench->features, WIDTH, vectors);
    EACH(v, vectors) {
        floats top = logits[0][v], sum = {0};
        EACH(word, aligner->word_count) top = where(logits[word][v] > top, logits[word][v], top);
        EACH(word, aligner->word_count) sum += exponential(logits[word][v] - top);
        most[v] = top, total[v] = sum;
    }
    EACH(lane, count) {
        Beam *beam = (Beam *)programs[lane];
        Beams *kept = &beam->step->begun;
        const int64_t cursor = beam->program.state.action.last, length = beam->program.input.length;
        const int64_t room = point_at_starts(bench, &beam->program, lane);
        float *starts = bench->scores, *copy = starts + 2 * room;
        const float top = fmaxf(starts[likeliest(starts, 2 * room)], LANE(most, lane));
        EACH(at, 2 * room) copy[at] = starts[at];
        const float sum = exponentiate(copy, 2 * room, top) + LANE(total, lane) * expf(LANE(most, lane) - top);
        const double base = beam->program.score - top - logf(sum);

        int64_t token = beam->step->output[beam->point];
        if (token >= bench->shape->vocabulary) token = UNKNOWN;
        float emit = layer.bias[token];
        EACH(i, WIDTH) emit += layer.weight[token * WIDTH + i] * (beam->features[i] = LANE(bench->features[i], lane));
        const int64_t longest = find_reaches(beam, aligner->reaches);
        const int64_t shortest = longest >= aligner->rules.sure ? longest : 1;
        EACH(kind, 2) EACH(at, length) {
            const int64_t reach = aligner->reaches[kind * length + at];
            if (reach >= shortest)
                offer(aligner, kept, beam, (Action){kind, PAD, at, at}, base + starts[kind * room + at], beam->point + reach);
        }
        if (shortest == 1 && !(token == UNKNOWN && longest))
            offer(aligner, kept, beam, (Action){EMIT, token, cursor, cursor}, base + emit, beam->point + 1);
    }
}

static inline double softplus(double x) { return fmax(x, 0) + log1p(exp(-fabs(x))); }

static void offer_ends(const Aligner *aligner, Program **programs, int count) {
    const Bench *bench = &aligner->bench;
    EACH(lane, count) put(bench->features, lane, ((Beam *)programs[lane])->features);
    ask_ends(bench, programs, count);
    EACH(lane, count) {
        const Beam *beam = (Beam *)programs[lane];
        Action action = beam->program.state.action;
        const int64_t step = action.kind == FORWARD ? 1 : -1, end = beam->program.input.length - 1;
        point(bench, beam->program.input, lane, 1, action.first);
        double passed = 0; /* Past 40, nothing more shows in the chance of ending at all. */
        for (int64_t at = action.first; at > 0 && at < end && passed < 40; at += step)
            passed += softplus(fmax(bench->scores[at] - 2, -700));
        double score = beam->program.score - log(-expm1(-passed));
        for (int64_t size = 1; size <= beam->reach; size++, action.last += step) {
            const double logit = fmax(bench->scores[action.last] - 2, -700);
            score -= softplus(logit);
            if (beam->reach < aligner->rules.sure || size == beam->reach)
                offer(aligner, &beam->step->whole, beam, action, score + logit, beam->point + size);
        }
    }
}

static void in_tiles(const Aligner *aligner, Program **programs, int64_t count,
                     void (*work)(const Aligner *, Program **, int)) {
    for (int64_t first = 0; first < count; first += TILE)
        work(aligner, programs + first, least(count - first, TILE));
}

/* Adds an action to each unfinished beam, and keeps the best. `waiting` has room for every beam. */
static void extend(const Aligner *aligner, Step *steps, int64_t rows, Program **waiting) {
    int64_t count = 0;
    EACH(row, rows) {
        steps[row].begun.count = 0;
        EACH(at, steps[row].whole.count) {
            Beam *beam = steps[row].whole.beams + at;
            if (beam->point < steps[row].size) waiting[count++] = &beam->program;
            else offer(aligner, &steps[row].begun, beam, (Action){EMIT}, beam->program.score, beam->point);
        }
    }
    in_tiles(aligner, waiting, count, offer_starts);
    count = 0;
    EACH(row, rows) {
        steps[row].whole.count = 0;
        EACH(at, steps[row].begun.count) {
            Beam *beam = steps[row].begun.beams + at;
            Action action = beam->program.state.action;
            if (action.kind != EMIT) waiting[count++] = &beam->program;
            else offer(aligner, &steps[row].whole, beam, action, beam->program.score, beam->point + beam->reach);
        }
    }
    in_tiles(aligner, waiting, count, offer_ends);
}

/* Of a step's finished beams, the one whose score is highest with its `luck`. */
static void write_best(const Step *step, const float *luck, Action *out) {
    const Beam *beams = step->whole.beams;
    int64_t best = 0;
    EACH(at, step->whole.count)
        if (beams[at].point == step->size && beams[at].program.score + luck[at] > beams[best].program.score + luck[best])
            best = at;
    int64_t at = beams[best].actions;
    for (const Taken *taken = beams[best].taken; taken; taken = taken->before) out[--at] = taken->action;
}

/* `memory` is [rows][longest][WIDTH], `luck` [rows][beam], and `outputs` and `out` [rows][most].
   A row for which the scores leave no valid program gets no actions. */
int align(const Encoder *encoder, const Shape *shape, int64_t rows, const int64_t *lengths,
          const int64_t *ids, int64_t longest, float *memory, const int64_t *outputs, int64_t most,
          const Rules *rules, const Affine *words, int64_t word_count, const float *noise,
          const float *luck, Action *out) {
    void *chain = NULL;
    int failed = 0;
    const int64_t tiles = tiles_for(longest), beams = rows * rules->beam;
    Aligner aligner = {set_up(encoder, shape, tiles, &chain, &failed), *rules, *words, word_count};
    aligner.reaches = RESERVE(int64_t, 2 * longest);
    Step *steps = RESERVE(Step, rows);
    Beam *places = RESERVE(Beam, 2 * beams);
    Taken *taken = RESERVE(Taken, beams * most);
    Program **waiting = RESERVE(Program *, beams);
    Line *states = RESERVE(Line, rows * tiles * WIDTH);
    int64_t *to_come = RESERVE(int64_t, rows * (most + 1));
    if (failed) return release(chain), 1;
    for (int64_t row = 0; row < rows; ids += lengths[row++], places += 2 * rules->beam) {
        Input input = {ids, lengths[row], states + row * tiles * WIDTH};
        float *own = memory + row * longest * WIDTH;
        EACH(at, input.length) put(input.states + at / TILE * WIDTH, at % TILE, own + at * WIDTH);
        Step *step = steps + row;
        *step = (Step){outputs + row * most, 0, to_come + row * (most + 1), {places, 1}, {places + rules->beam}};
        while (step->size < most && step->output[step->size] != PAD) step->size++;
        count_to_come(step, input, aligner.reaches);
        *places = (Beam){{input, own, {{EMIT, START}}, 0, noise}, step};
    }
    for (uint64_t draw = 0, going = 1; going;) { /* Until each row's best beam has finished. */
        EACH(row, rows) EACH(at, steps[row].whole.count) {
            draw = draw * 6364136223846793005u + 1442695040888963407u; /* Knuth's generator. */
            steps[row].whole.beams[at].program.noise = noise + (draw >> 32) % NOISES;
        }
        extend(&aligner, steps, rows, waiting);
        going = 0;
        EACH(row, rows) EACH(at, steps[row].whole.count) {
            Beam *beam = steps[row].whole.beams + at;
            if (!beam->reach) continue;
            *taken = (Taken){beam->program.state.action, beam->taken};
            beam->taken = taken++, beam->actions++, beam->point += beam->reach;
            going |= !at && beam->point < steps[row].size;
        }
    }
    EACH(row, rows) if (steps[row].whole.count) write_best(steps + row, luck + row * rules->beam, out + row * most);
    release(chain);
    return 0;
}
