// Simulated annealing over the programs of models/cursors/program.py, whose layout this follows.
// A program's score is the nats that it saves in coding a sample's answers, less its own length.

#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

typedef int64_t Int;
enum { RULES = 32, STATES = 32, OTHER = 62, END = 0, EDGES = 3, EVERY_RELATION = 511 };
enum { ANY = -1, RANKED = -2, SAME = -1, NEXT = -2, HALT = STATES };
enum { SILENT, COPY_A, COPY_B, TABLE };
enum { HERE, PARTNER, LEFT, RIGHT, MIDDLE, FIRST_MARK, NEXT_MARK, LAST_MARK };
enum { HAS_TABLES = 1, HAS_B = 2, HAS_STATES = 4, HAS_RELATIONS = 8, HAS_MARKS = 16, LENIENT = 32 };
enum { CELLS = 1 << 15, LOGGED = 1 << 12, MISSES = 4 };
#define EVERY_TOKEN INT64_MAX
#define BIT(n) ((Int)1 << (n))

typedef struct { Int base, offset; } Move;
typedef struct { Int state, sees[2], relations, write, view; Move moves[2]; Int next; } Rule;
typedef struct { Int backward, padding, marks; Move starts[2]; Int count; Rule rules[RULES]; } Program;
typedef struct { int8_t state, rule, sees[2], relation; } Moment;

typedef struct {
    Program program;
    float gain, length, *gains;  // The last is the gain so far, after each row.
    int logged;
    Moment log[LOGGED];  // Mostly those just before each row's first miss.
} Tried;

typedef struct {
    Int rows, kinds, misses;
    const Int *sizes, *tapes, *answers;
    const float *chances;  // Of each token of an answer, without the source.
    uint64_t random, stamp;
    struct { uint64_t key; float count; } cells[CELLS];
    Tried tried[2];
} Search;

// Scoring

static inline int kind(Int token) { return token < OTHER ? token : OTHER; }

static inline int moved(Move move, int here, int partner, const Int *tape, int edge, Int marks) {
    switch (move.base) {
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
// So a rule that is right only some of the time, for want of a carry, still gains.
static inline float mixed(float record[2], float guess, float chance) {
    float trust = (record[0] + .5f) / (record[1] + 1), sum = trust * guess + (1 - trust) * chance;
    record[0] += trust * guess / sum, record[1]++;
    return sum;
}

static float set_length(Search *s, Int set) {
    int held = __builtin_popcountll(set & (BIT(s->kinds) - 1));
    return 2.5f * (set >> OTHER & 1 ? s->kinds - held : held);
}

static float length_of(Search *s, const Program *p) {
    float sum = set_length(s, p->marks) / 2 + 2 * (p->padding != END);
    for (const Rule *r = p->rules; r < p->rules + p->count; r++) {
        sum += 4 + (r->state != ANY) + (r->next != SAME) + 2.5f * (r->relations != EVERY_RELATION);
        sum += r->write == TABLE ? (r->view + 1) / 2 : 0;
        for (int c = 0; c < 2; c++) {
            Move move = r->moves[c];
            sum += set_length(s, r->sees[c]) + 1.5f * (move.base != HERE) + .7f * llabs(move.offset);
        }
    }
    return sum;
}

// Gives up, and returns 0, once it is too far behind `rival`. Rules that never fire are dropped.
static int run(Search *s, Tried *t, const Tried *rival, float slack) {
    Program *p = &t->program;
    uint32_t by_state[STATES] = {0}, by_token[2][OTHER + 1] = {0}, by_relation[9] = {0};
    uint32_t always = 0, ranked = 0, fired = 0;  // All of these are sets of rules.
    for (uint32_t r = 0, bit = 1; r < p->count; r++, bit *= 2) {
        const Rule *rule = p->rules + r;
        *(rule->state >= 0 ? by_state + rule->state : rule->state == ANY ? &always : &ranked) |= bit;
        for (int k = 0; k < 9; k++) by_relation[k] |= bit * (rule->relations >> k & 1);
        for (int c = 0; c < 2; c++) {
            for (int k = 0; k < s->kinds; k++) by_token[c][k] |= bit * (rule->sees[c] >> k & 1);
            by_token[c][OTHER] |= bit * (rule->sees[c] >> OTHER & 1);
        }
    }
    float records[RULES + 1][2][2] = {0};
    const Int *tape = s->tapes, *answer = s->answers, marks = p->marks;
    const float *chances = s->chances;
    Int visited = 0;
    if (++s->stamp == 1 << 19) s->stamp = 1, memset(s->cells, 0, sizeof s->cells);
    t->gain = t->logged = 0;
    for (int row = 0; row < s->rows; row++) {
        int edge = s->sizes[2 * row] - 1, last = s->sizes[2 * row + 1] - 1;
        int a = moved(p->starts[0], 0, 0, tape, edge, marks);
        int b = moved(p->starts[1], edge, a, tape, edge, marks);
        int sign = kind(tape[moved((Move){FIRST_MARK}, 0, 0, tape, edge, marks)]);
        int state = 0, written = 0, misses = 0, lost = 0, quiet = 0, mark = -1, steps = 0;
        int began = t->logged, hits[3] = {began, began, began};
        double odds = 1;
        for (; misses < s->misses && steps < STATES * (edge + 1) + 4 * written; steps++) {
            int x = kind(tape[a]), y = kind(tape[b]);
            int relation = 3 * ((a >= b) + (a > b)) + (tape[a] == tape[b] ? 1 : 2 * (x >= y));
            uint32_t fits = state == HALT ? 0 : always | by_state[state] | ranked * (x == state + 2);
            fits &= by_token[0][x] & by_token[1][y] & by_relation[relation];
            int r = fits ? __builtin_ctz(fits) : RULES, to_a = a, to_b = b, next = state;
            const Rule *rule = p->rules + r;
            if (!misses && t->logged < LOGGED && state != HALT)
                t->log[t->logged++] = (Moment){state, r, {x, y}, relation};
            fired |= fits & -fits, visited |= BIT(state);
            if (fits) {
                to_a = moved(rule->moves[0], a, b, tape, edge, marks);
                to_b = moved(rule->moves[1], b, a, tape, edge, marks);
                next = rule->next == SAME ? state : rule->next == NEXT ? state + 1 : rule->next;
            }
            if (!fits || rule->write != SILENT) {
                int is_table = fits && rule->write == TABLE, at = written < last ? written : last;
                Int token = is_table ? OTHER : !fits ? END : tape[rule->write == COPY_A ? a : b];
                int ends = token <= 1, rests = to_a == a && to_b == b && next == state;
                int pads = at == last && p->padding != END && !ends && !rests;
                Int wanted = pads ? p->padding : answer[at];
                float chance = pads ? .1f : chances[at], guess = wanted == (ends ? END : token);
                if (is_table) {
                    uint64_t cell = ((sign * STATES + state) * RULES + r) * 64 + x * (rule->view & 1);
                    cell = (cell * 64 + y * (rule->view >> 1)) << 17;
                    float *all = counter(s, cell), *same = counter(s, cell | (wanted + 1));
                    guess = ((*same)++ + chance / 2) / ((*all)++ + .5f);
                }
                odds *= mixed(records[r][lost], guess, chance) / (pads ? 1 : chance);
                if (odds > 1e200) t->gain += log(odds), odds = 1;
                misses += lost = guess < .9f * chance;
                if (!misses) hits[0] = hits[1], hits[1] = hits[2], hits[2] = t->logged;
                if (ends || wanted == END || written++ > last + edge) break;
                quiet = 0, mark = -1;
            } else {  // Brent's test for a silent cycle.
                int now = (a * (edge + 1) + b) * STATES + state;
                if (now == mark) { misses++; break; }
                if (quiet++, !(quiet & (quiet - 1))) mark = now;
            }
            a = to_a, b = to_b, state = next;
        }
        if (misses) {  // The last of them is the likeliest fault, so it is repeated.
            int kept = t->logged - hits[0], end = began + kept + kept / 3;
            memmove(t->log + began, t->log + hits[0], kept * sizeof(Moment));
            for (t->logged = began + kept; t->logged < end && t->logged < LOGGED; t->logged++)
                t->log[t->logged] = t->log[t->logged - 1];
        } else if (row % 8) {
            t->logged = began;
        }
        t->gains[row] = t->gain += log(odds) - .002f * steps;
        if (rival) {
            float theirs = rival->gains[row], left = 1 - (row + 1.f) / s->rows;
            if (t->gain < theirs - slack - left * (4 + 2 * sqrtf(fabsf(theirs)))) return 0;
        }
        tape += edge + 1, answer += last + 1, chances += last + 1;
    }
    if (__builtin_popcount(fired) < p->count) {
        int kept = 0;
        for (int r = 0; r < p->count; r++)
            if (fired >> r & 1) p->rules[kept++] = p->rules[r];
        p->count = kept;
        return run(s, t, NULL, 0);
    }
    // Counting by states would fit short rows only, so each state that is reached costs too.
    t->length = length_of(s, p) + 1.5f * __builtin_popcountll(visited);
    return 1;
}

// Changing

static int below(Search *s, int n) {
    s->random = s->random * 6364136223846793005u + 1442695040888963407u;
    return (s->random >> 32) * n >> 32;
}
#define ONE_OF(s, ...) ((Int[]){__VA_ARGS__}[below(s, sizeof((Int[]){__VA_ARGS__}) / sizeof(Int))])

static Move any_start(Search *s) {
    Int base = below(s, 11) < 9 ? ONE_OF(s, LEFT, RIGHT, FIRST_MARK) : ONE_OF(s, LAST_MARK, MIDDLE);
    Int inward = base == LEFT ? 1 : base == RIGHT ? -1 : ONE_OF(s, -1, 1);
    return (Move){base, inward * ONE_OF(s, 0, 1, 1, 1, 1, 2)};
}

static Move any_move(Search *s, Move start) {
    Int on = start.offset < 0 || start.base == RIGHT ? -1 : 1;
    switch (below(s, 12)) {
    case 0: return start;
    case 1: return any_start(s);
    case 2: return (Move){ONE_OF(s, PARTNER, NEXT_MARK, LAST_MARK), below(s, 3) - 1};
    default: return (Move){HERE, on * ONE_OF(s, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1, -1, -1, 2, -2)};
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

static Rule any_rule(Search *s, const Program *p) {
    Rule r = {ANY, {EVERY_TOKEN, EVERY_TOKEN}, EVERY_RELATION, .next = SAME};
    redraw_write(s, &r);
    for (int c = 0; c < 2; c++) r.moves[c] = any_move(s, p->starts[c]);
    return r;
}

static void change_action(Search *s, const Program *p, Rule *r) {
    do {
        int part = below(s, 9) / 2, c = below(s, 2), state = below(s, states_of(p));
        if (part < 2) r->moves[c] = any_move(s, p->starts[c]);
        else if (part == 2) redraw_write(s, r);
        else if (part == 3) r->next = ONE_OF(s, SAME, NEXT, HALT, 0, state, state);
        else r->moves[c] = p->starts[c], r->next = NEXT;  // Another pass.
    } while (below(s, 2));
}

// Adds a condition that holds at this moment.
static void narrow(Search *s, Rule *r, Moment m) {
    int part = below(s, 8), order = m.relation % 3;
    Int tokens = 0111 << order, places = 7 << (m.relation - order), unequal = 0555;
    if (part < 5) r->sees[part % 2] = BIT(m.sees[part % 2]);
    else if (part < 7) r->state = m.sees[0] == m.state + 2 && below(s, 2) ? RANKED : m.state;
    else r->relations = ONE_OF(s, tokens, tokens, places, order == 1 ? tokens : unequal);
}

static Rule *inserted(Program *p, int at, Rule rule) {
    memmove(p->rules + at + 1, p->rules + at, (p->count++ - at) * sizeof(Rule));
    p->rules[at] = rule;
    return p->rules + at;
}

// A loop, which may treat some tokens apart, and may go round again at an edge.
static void draw(Search *s, Program *p) {
    for (int c = 0; c < 2; c++) p->starts[c] = any_start(s);
    p->rules[0] = any_rule(s, p), p->count = 1;
    if (below(s, 2)) return;
    Rule *r = inserted(p, 0, p->rules[0]);
    int c = below(s, 2), x = below(s, s->kinds), y = below(s, s->kinds);
    redraw_write(s, r);
    if (below(s, 2)) r->state = RANKED;
    else narrow(s, r, (Moment){0, 0, {x, y}, below(s, 9)});
    if (below(s, 4)) {
        r = inserted(p, 0, (Rule){ANY, {EVERY_TOKEN, EVERY_TOKEN}, EVERY_RELATION, .next = NEXT});
        r->sees[c] = EDGES, r->moves[c] = p->starts[c];
        if (below(s, 2)) change_action(s, p, r);
    }
}

// Adds a rule for this moment, at which the rule `at` fired. It may be like `near`, or follow it.
static void add_rule(Search *s, Program *p, Moment m, int at, Rule *near) {
    int way = p->count ? below(s, 9) : 0, fresh = states_of(p);
    Rule made = any_rule(s, p);
    if (p->count && below(s, 4)) {
        const Rule *like = below(s, 2) ? near : p->rules + below(s, p->count);
        made.write = like->write, made.view = like->view, made.next = like->next;
        memcpy(made.moves, like->moves, sizeof made.moves);
    }
    if (below(s, 4)) change_action(s, p, &made);
    if (way < 6 || fresh >= STATES) {  // An exception.
        if (at < p->count) do narrow(s, &made, m); while (!below(s, 3));
        if (below(s, 2) && fresh > 1 && made.state == ANY) made.state = m.state;
        inserted(p, below(s, 2) ? at : below(s, at + 1), made);
    } else if (way < 8) {  // A new state, after a rule or after an exception to it.
        made.state = fresh, made.next = !below(s, 3) ? SAME : near->next >= 0 ? near->next : m.state;
        if (below(s, 2)) narrow(s, inserted(p, near - p->rules, *near), m);
        if (below(s, 2)) change_action(s, p, near);
        near->next = fresh;
        inserted(p, below(s, 2) ? 0 : near - p->rules, made);
    } else {  // An exception that leads to a new state, in which the general rules go on.
        narrow(s, &made, m);
        made.state = ONE_OF(s, ANY, m.state), made.next = fresh;
        inserted(p, at, made);
    }
}

static void change(Search *s, Program *p, const Tried *t, Int padding) {
    Moment m = t->logged ? t->log[below(s, t->logged)] : (Moment){0, RULES};
    int at = m.rule < p->count ? m.rule : p->count, c = below(s, 2), fresh = states_of(p);
    Rule *r = p->rules + (at < p->count && below(s, 4) ? at : below(s, p->count));
    Rule *other = p->rules + below(s, p->count), spare = *r;
    if (p->count < RULES - 1 && (!p->count || below(s, 20) < 9)) {
        add_rule(s, p, m, at, r);
        return;
    }
    switch (below(s, 22)) {
    case 0: case 1: memmove(r, r + 1, (p->rules + --p->count - r) * sizeof(Rule)); break;
    case 2: case 3: *r = *other, *other = spare; break;
    case 4: case 5: (below(s, 2) ? r : other)->sees[c] ^= BIT(m.sees[c]); break;
    case 6: r->state = ONE_OF(s, ANY, ANY, below(s, fresh), fresh % STATES); break;
    case 7: if (below(s, 2)) r->relations = EVERY_RELATION; else r->sees[c] = EVERY_TOKEN; break;
    case 8: narrow(s, r, m); break;
    case 9: if (below(s, 2)) narrow(s, r, m); else r->state = RANKED, r->sees[0] = EVERY_TOKEN; break;
    case 10: p->starts[c] = any_start(s); break;
    case 11: p->starts[c] = any_start(s), r->moves[c] = any_move(s, p->starts[c]); break;
    case 12: p->marks = (below(s, 2) ? p->marks : 0) ^ BIT(m.sees[c]); break;
    case 13: p->padding = p->padding == END ? padding : END; break;
    default: change_action(s, p, r);
    }
}

// Takes from a program what the language of this search lacks.
static void confine(Program *p, Int uses) {
    if (!(uses & HAS_MARKS)) p->marks = 0;
    for (Rule *r = p->rules; r < p->rules + p->count; r++) {
        if (!(uses & HAS_TABLES) && r->write == TABLE)
            r->write = r->view & 1 ? COPY_A : COPY_B, r->view = 0;
        if (!(uses & HAS_STATES)) r->state = ANY, r->next = r->next == HALT ? HALT : SAME;
        if (!(uses & HAS_RELATIONS)) r->relations = EVERY_RELATION;
        if (uses & HAS_B) continue;
        r->sees[1] = EVERY_TOKEN, r->moves[1] = (Move){HERE}, r->view &= 1;
        if (r->write == COPY_B) r->write = COPY_A;
    }
}

// Starts from the best of `program` and so many `draws`. Leaves the best program met in `program`,
// and its score in `dials[2]`. The other dials are the temperature and the price of length.
int anneal(Program *program, float *dials, Int draws, Int changes, Int uses, Int seed, Int kinds,
           Int rows, const Int *sizes, const Int *tapes, Int padding, const Int *answers,
           const float *chances) {
    Search *s = calloc(1, sizeof(Search) + 2 * rows * sizeof(float));
    if (!s) return 0;
    s->rows = rows, s->kinds = kinds, s->sizes = sizes, s->tapes = tapes, s->answers = answers;
    s->chances = chances, s->random = seed, s->misses = uses & LENIENT ? MISSES : 1;
    Tried *old = s->tried, *new = old + 1;
    old->gains = (float *)(s + 1), new->gains = old->gains + rows, old->program = *program;
    confine(&old->program, uses);
    run(s, old, NULL, 0);
    float price = dials[1], best = old->gain - price * old->length;
    *program = old->program;
    for (Int turn = -draws; turn < changes; turn++) {
        Program *p = &new->program;
        *p = old->program;
        if (turn < 0) draw(s, p);
        else do change(s, p, old, padding); while (!below(s, 3));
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
