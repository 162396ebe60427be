/* The span model's prediction: its encoder for any search, and the whole of greedy search. What
training needs comes from the headers.

Each function returns 0, or 1 if it ran out of memory. `ids` holds the inputs end to end, each with
its two markers. */

#include <string.h>

#include "memory.h"
#include "span_alignment.h"
#include "span_decoder.h"
#include "span_weights.h"

/* `out` is [rows][longest][WIDTH]. */
int encode(const Encoder *encoder, const Shape *shape, int64_t rows, const int64_t *lengths,
           const int64_t *ids, int64_t longest, float *out) {
    void *chain = NULL;
    int failed = 0;
    Line *states = RESERVE(Line, tiles_for(longest) * WIDTH);
    Line *spare = RESERVE(Line, spare_to_encode(shape, longest));
    for (int64_t row = 0; row < rows && !failed; ids += lengths[row++]) {
        Input input = {ids, lengths[row], states};
        encode_one(encoder, shape, input, spare, out + row * longest * WIDTH);
    }
    release(chain);
    return failed;
}

/* Where a program stood after some action. */
typedef struct {
    State state;
    double score;
    int64_t written;
} Mark;

typedef struct {
    Program program; /* First, so that a pointer to it is one to the whole. */
    int64_t row, limit, *output, written, actions;
    Mark mark;
} Writer;

/* A state that comes round again proves a loop, so its turns up to the limit are only copied.
   The mark moves at each power of two (Brent's method), and so a loop of any length is found. */
static void skip_loops(Writer *writer) {
    Program *program = &writer->program;
    Mark *mark = &writer->mark;
    if (++writer->actions > 1 && !memcmp(&program->state, &mark->state, sizeof(State))) {
        int64_t period = writer->written - mark->written;
        int64_t turns = (writer->limit - writer->written) / period;
        program->score += turns * (program->score - mark->score);
        for (int64_t end = writer->written + turns * period; writer->written < end; writer->written++)
            writer->output[writer->written] = writer->output[writer->written - period];
    } else if (writer->actions & (writer->actions - 1)) {
        return;
    }
    *mark = (Mark){program->state, program->score, writer->written};
}

enum { GOING, COMPLETE, CUT };

static int write_action(Writer *writer) {
    Action action = writer->program.state.action;
    if (action.token == STOP || action.token == HALT) {
        writer->output[writer->written++] = action.token;
        return COMPLETE;
    }
    int64_t step = action.kind == BACKWARD ? -1 : 1;
    for (int64_t at = action.first; at != action.last + step; at += step) {
        if (writer->written == writer->limit) return CUT;
        int64_t id = action.kind == EMIT ? action.token : writer->program.input.ids[at];
        writer->output[writer->written++] = id;
    }
    skip_loops(writer);
    return GOING;
}

/* Outputs go end to end into `out` as they finish, each with at most its limit and one more id.
   For each row, `found` gets where its output starts and ends, and whether it is complete. */
int greedy(const Encoder *encoder, const Shape *shape, int64_t rows, const int64_t *lengths,
           const int64_t *ids, int64_t longest, const int64_t *limits, int64_t highest,
           int64_t *out, int64_t (*found)[3], float *scores) {
    void *chain = NULL;
    int failed = 0, live = 0, lanes = least(rows, TILE);
    const int64_t tiles = tiles_for(longest);
    const Bench bench = set_up(encoder, shape, tiles, &chain, &failed);
    Line *spare = RESERVE(Line, spare_to_encode(shape, longest));
    Writer *writers = RESERVE(Writer, lanes);
    Program *programs[TILE];
    for (int lane = 0; lane < lanes && !failed; lane++) {
        programs[lane] = &writers[lane].program;
        programs[lane]->input.states = RESERVE(Line, tiles * WIDTH);
        programs[lane]->memory = RESERVE(float, longest * WIDTH);
        writers[lane].output = RESERVE(int64_t, highest + 1);
    }
    for (int64_t row = 0, filled = 0; !failed && (live || row < rows);) {
        for (; live < lanes && row < rows; ids += lengths[row++]) { /* A free lane takes a row. */
            Program *program = programs[live++];
            Writer *writer = (Writer *)program;
            program->input.ids = ids, program->input.length = lengths[row];
            program->state = (State){{EMIT, START}}, program->score = 0;
            writer->row = row, writer->limit = limits[row], writer->written = writer->actions = 0;
            encode_one(encoder, shape, program->input, spare, program->memory);
        }
        recur(&bench, programs, live);
        read_inputs(&bench, programs, live);
        choose_starts(&bench, programs, live);
        choose_ends(&bench, programs, live);
        for (int lane = live - 1; lane >= 0; lane--) {
            Writer *writer = (Writer *)programs[lane];
            int ending = write_action(writer);
            if (ending == GOING) continue;
            memcpy(out + filled, writer->output, writer->written * sizeof *out);
            found[writer->row][0] = filled, found[writer->row][1] = filled += writer->written;
            found[writer->row][2] = ending == COMPLETE, scores[writer->row] = writer->program.score;
            programs[lane] = programs[--live], programs[live] = &writer->program;
        }
    }
    release(chain);
    return failed;
}
