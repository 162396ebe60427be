// Simulated annealing over the programs of models/cursors/program.py, whose layout this follows.
// A program's score is the nats that it saves in coding a sample's answers, less its own length.

#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

typedef int64_t Int;
enum { RULES = 32, STATES = 32, OTHER = 62, END = 0, EDGES = 3, ANY = -1, RANKED = -2, EVERY_RELATION = 511 };
enum { SAME = -1, NEXT = -2, HALT = STATES };
enum { SILENT, COPY_A, COPY_B, TABLE };
enum { HERE, PARTNER, LEFT, RIGHT, MIDDLE, FIRST_MARK, NEXT_MARK, LAST_MARK };
enum { USES_TABLES = 1, USES_B = 2, USES_STATES = 4, USES_RELATIONS = 8, USES_MARKS = 16, USES_MISSES = 32 };
enum { CELLS = 1 << 15, LOGGED = 1 << 12, MISSES = 4 };
#define EVERY_TOKEN INT64_MAX

typedef struct { Int base, offset; } Move;
typedef struct { Int state, sees[2], relations, write, view; Move moves[2]; Int next; } Rule;
typedef struct { Int backward, padding, marks; Move starts[2]; Int count; Rule rules[RULES]; } Program;
typedef struct { int8_t state, rule, sees[2], relation; } Moment;

// A program, and what running it on the sample showed.
typedef struct {
    Program program;
    float gain, length, *gains;
    int logged;
    Moment log[LOGGED];  // The steps up to each row's first miss, of which the last few count.
} Tried;

typedef struct {
    Int rows, kinds, misses;
    const Int *sizes, *tapes, *answers;
    const float *chances;  // Of each token of an answer, without the source.
    uint64_t random, stamp;
    struct { uint64_t key; float count; } cells[CELLS];
    Tried tried[2];
} Search;

static int below(Search *s, int n) {
    s->random = s->random * 6364136223846793005u + 1442695040888963407u;
    return (s->random >> 32) * n >> 32;
}
#define ONE_OF(s, ...) ((Int[]){__VA_ARGS__}[below(s, sizeof((Int[]){__VA_ARGS__}) / sizeof(Int))])

static inline int kind(Int token) { return token < OTHER ? token : OTHER; }
static inline int order(Int a, Int b) { return (a >= b) + (a > b); }

static inline int moved(Move move, int here, int partner, const Int *tape, int edge, Int marks) {
    switch (move.base) {
    case HERE: break;
    case PARTNER: here = partner; break;
    case LEFT: here = 0; break;
    case RIGHT: here = edge; break;
    case MIDDLE: here = (edge + 1) / 2; break;
    case FIRST_MARK: here = 0;  // It falls through.
    case NEXT_MARK: while (here < edge && !(marks >> kind(tape[++here]) & 1)) {} break;
    case LAST_MARK: while (here > 0 && !(marks >> kind(tape[--here]) & 1)) {}
    }
    here += move.offset;
    return here < 0 ? 0 : here > edge ? edge : here;
}

// Counts live in a hash table, which a new stamp empties.
static inline float *counter(Search *s, uint64_t key) {
    key |= s->stamp << 45;
    for (unsigned at = key * 0x9E3779B97F4A7C15u >> 49;; at = (at + 1) % CELLS) {
        if (s->cells[at].key >> 45 != s->stamp) s->cells[at].key = key, s->cells[at].count = 0;
        if (s->cells[at].key == key) return &s->cells[at].count;
    }
}

// A rule's guess is mixed with the chance without it, by how good its guesses have been so far.
static inline float mixed(float record[2], float guess, float chance) {
    float trust = (record[0] + .5f) / (record[1] + 1), sum = trust * guess + (1 - trust) * chance;
    record[0] += trust * guess / sum, record[1]++;
    return sum;
}

static float set_length(Search *s, Int set) {
    int held = __builtin_popcountll(set & (((uint64_t)1 << s->kinds) - 1));
    return 2.5f * (set >> OTHER & 1 ? s->kinds - held : held);
}

static float move_length(Move move) { return 1.5f * (move.base != HERE) + .7f * llabs(move.offset); }

static float length_of(Search *s, const Program *p) {
    float sum = set_length(s, p->marks) / 2 + 2 * (p->padding != END);
    for (const Rule *r = p->rules; r < p->rules + p->count; r++) {
        sum += 4 + (r->state != ANY) + (r->next != SAME) + 2.5f * (r->relations != EVERY_RELATION);
        sum += r->write == TABLE ? (r->view + 1) / 2 : 0;
        for (int c = 0; c < 2; c++) sum += set_length(s, r->sees[c]) + move_length(r->moves[c]);
    }
    return sum;
}

// Gives up, and returns 0, once it is too far behind `rival`. Rules that never fire are dropped.
static int run(Search *s, Tried *t, const Tried *rival, float slack) {
    Program *p = &t->program;
    uint32_t by_state[STATES + 1] = {0}, by_token[2][OTHER + 1] = {0}, by_relation[9] = {0};
    uint32_t always = 0, ranked = 0, fired = 0;
    uint64_t visited = 0;
    for (int r = 0; r < p->count; r++) {
        const Rule *rule = p->rules + r;
        *(rule->state == ANY ? &always : rule->state == RANKED ? &ranked : by_state + rule->state) |= 1u << r;
        for (int k = 0; k < 9; k++) by_relation[k] |= (uint32_t)(rule->relations >> k & 1) << r;
        for (int c = 0; c < 2; c++) {
            for (int k = 0; k < s->kinds; k++) by_token[c][k] |= (uint32_t)(rule->sees[c] >> k & 1) << r;
            by_token[c][OTHER] |= (uint32_t)(rule->sees[c] >> OTHER & 1) << r;
        }
    }
    float records[RULES + 1][2][2] = {0};
    const Int *tape = s->tapes, *answer = s->answers;
    const float *chances = s->chances;
    if (++s->stamp == 1 << 19) s->stamp = 1, memset(s->cells, 0, sizeof s->cells);
    t->gain = t->logged = 0;
    for (int row = 0; row < s->rows; row++) {
        int edge = s->sizes[2 * row] - 1, last = s->sizes[2 * row + 1] - 1;
        int a = moved(p->starts[0], 0, 0, tape, edge, p->marks), b = moved(p->starts[1], edge, a, tape, edge, p->marks);
        int state = 0, written = 0, misses = 0, lost = 0, quiet = 0, mark = -1, steps = 0;
        int sign = kind(tape[moved((Move){FIRST_MARK}, 0, 0, tape, edge, p->marks)]);
        int began = t->logged, sure[3] = {began, began, began};
        double odds = 1;
        for (; misses < s->misses && steps < STATES * (edge + 1) + 4 * written; steps++) {
            int x = kind(tape[a]), y = kind(tape[b]), relation = 3 * order(a, b) + (tape[a] == tape[b] ? 1 : 2 * (x >= y));
            uint32_t fits = state == HALT ? 0 : always | by_state[state] | (x == state + 2 ? ranked : 0);
            fits &= by_token[0][x] & by_token[1][y] & by_relation[relation];
            int r = fits ? __builtin_ctz(fits) : RULES;
            const Rule *rule = p->rules + r;
            if (!misses && t->logged < LOGGED && state != HALT) t->log[t->logged++] = (Moment){state, r, {x, y}, relation};
            fired |= fits & -fits, visited |= (uint64_t)1 << state;
            int to_a = a, to_b = b, next = state;
            if (fits) {
                to_a = moved(rule->moves[0], a, b, tape, edge, p->marks);
                to_b = moved(rule->moves[1], b, a, tape, edge, p->marks);
                next = rule->next == SAME ? state : rule->next == NEXT ? state + 1 : rule->next;
            }
            int rests = to_a == a && to_b == b && next == state;
            if (!fits || rule->write != SILENT) {
                int is_table = fits && rule->write == TABLE;
                Int token = is_table ? OTHER : !fits ? END : tape[rule->write == COPY_A ? a : b];
                int ends = token <= 1, pads = written >= last && p->padding != END && !ends && !rests;
                Int wanted = pads ? p->padding : answer[written < last ? written : last];
                float chance = pads ? .1f : chances[written < last ? written : last];
                float guess = wanted == (ends ? END : token);
                if (is_table) {
                    uint64_t cell = (((sign * STATES + state) * RULES + r) * 64 + (rule->view & 1 ? x : 0)) * 64 + (rule->view & 2 ? y : 0);
                    float *all = counter(s, cell << 17), *same = counter(s, cell << 17 | (wanted + 1));
                    guess = ((*same)++ + chance / 2) / ((*all)++ + .5f);
                }
                odds *= mixed(records[r][lost], guess, chance) / (pads ? 1 : chance);
                misses += lost = guess < .9f * chance;
                if (!misses) sure[0] = sure[1], sure[1] = sure[2], sure[2] = t->logged;
                if (ends || wanted == END || written++ > last + edge) break;
                quiet = 0, mark = -1;
            } else {  // Brent's test for a silent cycle.
                int now = (a * (edge + 1) + b) * STATES + state;
                if (now == mark) { misses++; break; }
                if (quiet++, !(quiet & (quiet - 1))) mark = now;
            }
            a = to_a, b = to_b, state = next;
        }
        if (misses) memmove(t->log + began, t->log + sure[0], (t->logged - sure[0]) * sizeof(Moment));
        t->logged = misses ? began + t->logged - sure[0] : row % 8 ? began : t->logged;
        for (int more = misses ? (t->logged - began) / 3 : 0; more && t->logged < LOGGED; more--, t->logged++)
            t->log[t->logged] = t->log[t->logged - 1];  // The miss itself is the likeliest fault.
        t->gains[row] = t->gain += log(odds) - .002f * steps;
        if (rival) {
            float theirs = rival->gains[row], left = 1 - (row + 1.f) / s->rows;
            if (t->gain < theirs - slack - left * (4 + 2 * sqrtf(fabsf(theirs)))) return 0;
        }
        tape += edge + 1, answer += last + 1, chances += last + 1;
    }
    if (__builtin_popcount(fired) < p->count) {
        int kept = 0;
        for (int r = 0; r < p->count; r++) if (fired >> r & 1) p->rules[kept++] = p->rules[r];
        p->count = kept;
        return run(s, t, NULL, 0);
    }
    t->length = length_of(s, p) + 1.5f * __builtin_popcountll(visited);
    return 1;
}

static Move any_start(Search *s) {
    Int base = ONE_OF(s, LEFT, LEFT, LEFT, RIGHT, RIGHT, RIGHT, FIRST_MARK, FIRST_MARK, FIRST_MARK, LAST_MARK, MIDDLE);
    Int inward = base == LEFT ? 1 : base == RIGHT ? -1 : ONE_OF(s, -1, 1);
    return (Move){base, inward * ONE_OF(s, 0, 1, 1, 1, 1, 2)};
}

static Move any_move(Search *s, Move start) {
    Int on = start.offset < 0 || start.base == RIGHT ? -1 : 1;
    switch (below(s, 12)) {
    case 0: return start;
    case 1: return any_start(s);
    case 2: return (Move){ONE_OF(s, PARTNER, NEXT_MARK, LAST_MARK), below(s, 3) - 1};
    default: return (Move){HERE, ONE_OF(s, 0, 0, 0, 0, on, on, on, on, on, on, on, -on, -on, 2 * on, -2 * on)};
    }
}

static int states_of(const Program *p) {
    Int top = 0;
    for (const Rule *r = p->rules; r < p->rules + p->count; r++) {
        if (r->state > top) top = r->state;
        if (r->next > top && r->next != HALT) top = r->next;
    }
    return top + 1;
}

static void redraw_write(Search *s, Rule *r) {
    r->write = ONE_OF(s, SILENT, SILENT, COPY_A, COPY_B, TABLE, TABLE);
    r->view = r->write == TABLE ? below(s, 4) : 0;
}

static void change_action(Search *s, const Program *p, Rule *r) {
    do {
        int part = below(s, 9) / 2, c = below(s, 2);
        if (part < 2) r->moves[c] = any_move(s, p->starts[c]);
        else if (part == 4) r->moves[c] = p->starts[c], r->next = NEXT;  // Another pass.
        else if (part == 2) redraw_write(s, r);
        else r->next = ONE_OF(s, SAME, NEXT, HALT, 0, below(s, states_of(p)), below(s, states_of(p)));
    } while (below(s, 2));
}

// Adds a condition that holds at this moment.
static void narrow(Search *s, Rule *r, Moment m) {
    int part = below(s, 8);
    Int tokens = 73 << m.relation % 3, places = 7 << m.relation / 3 * 3;
    if (part < 5) r->sees[part % 2] = (Int)1 << m.sees[part % 2];
    else if (part < 7) r->state = m.sees[0] == m.state + 2 && below(s, 2) ? RANKED : m.state;
    else r->relations = ONE_OF(s, tokens, tokens, places, m.relation % 3 == 1 ? tokens : 365);
}

static Rule *inserted(Program *p, int at, Rule rule) {
    memmove(p->rules + at + 1, p->rules + at, (p->count++ - at) * sizeof(Rule));
    p->rules[at] = rule;
    return p->rules + at;
}

static Rule any_rule(Search *s, const Program *p) {
    Rule r = {ANY, {EVERY_TOKEN, EVERY_TOKEN}, EVERY_RELATION, .next = SAME};
    redraw_write(s, &r);
    for (int c = 0; c < 2; c++) r.moves[c] = any_move(s, p->starts[c]);
    return r;
}

// A loop, which may treat some tokens apart, and may go round again at an edge.
static void draw(Search *s, Program *p) {
    for (int c = 0; c < 2; c++) p->starts[c] = any_start(s);
    p->rules[0] = any_rule(s, p), p->count = 1;
    if (below(s, 2)) return;
    Rule *r = inserted(p, 0, p->rules[0]);
    int c = below(s, 2);
    redraw_write(s, r);
    if (below(s, 2)) r->state = RANKED;
    else narrow(s, r, (Moment){0, 0, {below(s, s->kinds), below(s, s->kinds)}, below(s, 9)});
    if (below(s, 4)) {
        r = inserted(p, 0, (Rule){ANY, {EVERY_TOKEN, EVERY_TOKEN}, EVERY_RELATION, .next = NEXT});
        r->sees[c] = EDGES, r->moves[c] = p->starts[c];
        if (below(s, 2)) change_action(s, p, r);
    }
}

// Most changes are aimed at a moment shortly before a miss.
static void change(Search *s, Program *p, const Tried *t, Int padding) {
    Moment m = t->logged ? t->log[below(s, t->logged)] : (Moment){0, RULES};
    int at = m.rule < p->count ? m.rule : p->count, c = below(s, 2), fresh = states_of(p);
    int way = p->count ? below(s, 20) : 0, has_room = p->count < RULES - 1;
    Rule *r = p->rules + (at < p->count && below(s, 4) ? at : below(s, p->count)), made = any_rule(s, p);
    if (way < 9 && has_room) {
        if (p->count && below(s, 4)) {
            const Rule *like = below(s, 2) ? r : p->rules + below(s, p->count);
            made.write = like->write, made.view = like->view, made.next = like->next;
            memcpy(made.moves, like->moves, sizeof made.moves);
        }
        if (below(s, 4)) change_action(s, p, &made);
        if (way < 6 || fresh >= STATES) {  // An exception.
            if (at < p->count) do narrow(s, &made, m); while (!below(s, 3));
            if (below(s, 2) && fresh > 1 && made.state == ANY) made.state = m.state;
            inserted(p, below(s, 2) ? at : below(s, at + 1), made);
        } else if (way < 8) {  // A new state, after a rule or after an exception to it.
            Rule before = *r;
            made.state = fresh;
            made.next = ONE_OF(s, SAME, r->next >= 0 ? r->next : m.state, r->next >= 0 ? r->next : m.state);
            if (below(s, 2)) narrow(s, r = inserted(p, r - p->rules, before), m);
            if (below(s, 2)) change_action(s, p, r);
            r->next = fresh;
            inserted(p, below(s, 2) ? 0 : r - p->rules, made);
        } else {  // An exception that leads to a new state, in which the general rules go on.
            narrow(s, &made, m);
            made.state = ONE_OF(s, ANY, m.state), made.next = fresh;
            inserted(p, at, made);
        }
    } else if (way < 13) {
        change_action(s, p, r);
    } else if (way == 13) {
        memmove(r, r + 1, (p->rules + --p->count - r) * sizeof(Rule));
    } else if (way == 14) {
        Rule *other = p->rules + below(s, p->count);
        made = *r, *r = *other, *other = made;
    } else if (way == 15) {
        (below(s, 2) ? r : p->rules + below(s, p->count))->sees[c] ^= (Int)1 << m.sees[c];
    } else if (way == 16) {
        switch (below(s, 4) % 3) {
        case 0: r->state = ONE_OF(s, ANY, ANY, below(s, fresh), fresh % STATES); break;
        case 1: r->relations = EVERY_RELATION; break;
        default: r->sees[c] = EVERY_TOKEN;
        }
    } else if (way == 17) {
        if (below(s, 4)) narrow(s, r, m);
        else r->state = RANKED, r->sees[0] = EVERY_TOKEN;
    } else if (way == 18) {
        p->starts[c] = any_start(s);
        if (below(s, 2)) r->moves[c] = any_move(s, p->starts[c]);
    } else if (below(s, 2)) {
        p->marks = (below(s, 2) ? p->marks : 0) ^ (Int)1 << m.sees[c];
    } else {
        p->padding = p->padding == END ? padding : END;
    }
}

// A smaller language has fewer false optima, so searches take turns to do without its parts.
static void confine(Program *p, Int uses) {
    if (!(uses & USES_MARKS)) p->marks = 0;
    for (Rule *r = p->rules; r < p->rules + p->count; r++) {
        if (!(uses & USES_TABLES) && r->write == TABLE) r->write = r->view & 1 ? COPY_A : COPY_B, r->view = 0;
        if (!(uses & USES_STATES)) r->state = ANY, r->next = r->next == HALT ? HALT : SAME;
        if (!(uses & USES_RELATIONS)) r->relations = EVERY_RELATION;
        if (uses & USES_B) continue;
        r->sees[1] = EVERY_TOKEN, r->moves[1] = (Move){HERE}, r->view &= 1;
        if (r->write == COPY_B) r->write = COPY_A;
    }
}

// Leaves the best program met in `program`, and its score in `dials[2]`. It starts from the best
// of `program` and so many `draws`. The dials are the temperature and a nat's price.
int anneal(Program *program, float *dials, Int draws, Int changes, Int uses, Int seed, Int kinds,
           Int rows, const Int *sizes, const Int *tapes, Int padding, const Int *answers, const float *chances) {
    Search *s = calloc(1, sizeof(Search) + 2 * rows * sizeof(float));
    if (!s) return 0;
    s->rows = rows, s->kinds = kinds, s->sizes = sizes, s->tapes = tapes, s->answers = answers;
    s->chances = chances, s->random = seed, s->misses = uses & USES_MISSES ? MISSES : 1;
    Tried *old = s->tried, *new = old + 1;
    old->gains = (float *)(s + 1), new->gains = old->gains + rows, old->program = *program;
    confine(&old->program, uses);
    run(s, old, NULL, 0);
    float price = dials[1], best = old->gain - price * old->length;
    *program = old->program;
    for (Int turn = -draws; turn < changes; turn++) {
        Program *p = &new->program;
        *p = old->program;
        if (turn < 0) {
            draw(s, p);
        } else {
            do change(s, p, old, padding); while (!below(s, 3));
        }
        confine(p, uses);
        if (!memcmp(p, &old->program, sizeof *p)) continue;
        float heat = turn < 0 ? 0 : dials[0] * (1 - (float)turn / changes);
        float allowed = -heat * logf((below(s, 1 << 20) + 1.f) / (1 << 20));
        float slack = allowed + price * (length_of(s, &old->program) - length_of(s, p));
        if (!run(s, new, turn < 0 ? NULL : old, fmaxf(slack, 0))) continue;
        float score = new->gain - price * new->length;
        if (score < old->gain - price * old->length - allowed) continue;
        if (score > best) best = score, *program = *p;
        Tried *spare = old;
        old = new, new = spare;
    }
    dials[2] = best;
    free(s);
    return 1;
}
