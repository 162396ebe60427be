"""The cursors: their three copies against an obvious one, and from pairs to long answers."""

import math
from dataclasses import replace
from itertools import accumulate, count
from random import Random

import pytest
import torch

import iterdec
from iterdec.core.alphabet import Alphabet
from iterdec.core.errors import InputError
from iterdec.core.settings import Settings
from iterdec.core.steps import Feedback, Step
from iterdec.core.vocabulary import RESERVED, Vocabulary
from iterdec.discovery import Discovery
from iterdec.files.pairs import Layout
from iterdec.loop.known import Table
from iterdec.loop.predictor import Predictor
from iterdec.models.cursors import model as model_module
from iterdec.models.cursors import program as p
from iterdec.models.cursors import search as search_module
from iterdec.models.cursors.annealing import Dials, Direction, Sample, Uses
from iterdec.models.cursors.judge import Judge, Judged
from iterdec.models.cursors.model import Cursors
from iterdec.models.cursors.registers import merged
from iterdec.models.kernels import kernels_of
from iterdec.models.search.step_model import NetworkStepModel
from iterdec.runs.folder import RunFolder
from iterdec.shipping.answering import OnnxModel
from iterdec.shipping.cursors import WRITER
from iterdec.shipping.writing import to_onnx
from iterdec.training import choosing
from iterdec.training.plan import for_a_glance, plan
from iterdec.training.trials import Verdict

CODES = range(2, 6)


def any_program(rng, writes=range(4)):
    def move():
        return rng.choice([p.HERE] * 6 + [*range(8)]), rng.choice([-1, 0, 1, 1, 2])

    def rule():
        sees = (rng.choice([p.EVERY_TOKEN, rng.getrandbits(63)]) for _ in "ab")
        relations = rng.choice([p.EVERY_RELATION, rng.getrandbits(9)])
        state, after = rng.choice([p.ANY] * 3 + [p.RANKED, 0, 1]), [p.SAME, p.NEXT, 0, 1]
        action = rng.choice(writes), rng.randrange(4), *move(), *move(), rng.choice(after)
        return p.Rule(state, *sees, relations, *action)

    head = rng.randrange(2), rng.choice([p.END, 2]), rng.getrandbits(6), (*move(), *move())
    return p.Program(*head, tuple(rule() for _ in range(6)))


def any_tape(rng):
    return 0, *rng.choices([*CODES, 70, 71], k=rng.randint(1, 9)), 1


def obvious(program, tape):
    """The places and the rule of each step."""
    edge, kinds = len(tape) - 1, [min(code, p.OTHER) for code in tape]
    marks = [at for at in range(1, edge) if program.marks >> kinds[at] & 1]

    def moved(base, offset, here, partner):
        ahead = min([at for at in marks if at > here], default=edge)
        behind = max([at for at in marks if at < here], default=0)
        bases = here, partner, 0, edge, (edge + 1) // 2, min(marks, default=edge), ahead, behind
        return sorted([0, bases[base] + offset, edge])[1]

    def fits(rule):
        places = 0 if a < b else 1 if a == b else 2
        tokens = 1 if tape[a] == tape[b] else 0 if kinds[a] < kinds[b] else 2
        in_state = state == kinds[a] - 2 if rule.state == p.RANKED else rule.state in (-1, state)
        sets = (rule.sees_a, kinds[a]), (rule.sees_b, kinds[b]), (rule[3], 3 * places + tokens)
        return state < p.STATES and in_state and all(mask & 2**bit for mask, bit in sets)

    state, a = 0, moved(*program.starts[:2], 0, 0)
    b = moved(*program.starts[2:], edge, a)
    while rule := next(filter(fits, program.rules), None):
        yield a, b, program.rules.index(rule)
        a, b = moved(rule.base_a, rule.offset_a, a, b), moved(rule.base_b, rule.offset_b, b, a)
        state = {p.SAME: state, p.NEXT: state + 1}.get(rule.next, rule.next)
    yield a, b, p.RULES


def test_a_walk_is_the_obvious_one():
    for seed in range(300):
        program, tape = any_program(rng := Random(seed)), any_tape(rng)
        assert p.Program.of(program.numbers()) == program
        for _, ours, its in zip(range(40), program.walk(tape), obvious(program, tape)):  # noqa: B905
            assert (ours.a, ours.b, ours.rule) == its


def test_steps_are_bounded_by_what_is_read_and_written():
    silent = p.Program(rules=(p.Rule(offset_a=1),))
    assert len([*silent.walk([0, *[2] * 98, 1])]) == 100 * p.STATES
    runaway = p.Machine(p.Program(rules=(p.Rule(write=p.COPY_A),))).run((0, 2, 1), 10**6)
    assert runaway.answer is None
    assert len(runaway.steps) < 5


def test_the_kernel_finds_no_miss_in_a_programs_own_answers():
    tried = 0
    for seed in range(80):
        program = replace(any_program(rng := Random(seed), range(3)), padding=p.END)
        runs = {tape: p.Machine(program).run(tape, 20) for tape in map(any_tape, [rng] * 40)}
        rows = [p.Row(tape, run.answer) for tape, run in runs.items() if run.answer]
        if len(rows) > 15:
            sample = Sample(kernels_of("cursors"), rows, [Direction(rows, n) for n in (0, 1)], rng)
            # The two differ only in what they do after a miss.
            lenient, strict = ~Uses(0), ~Uses.LENIENT
            costs = [sample.annealed(program, Dials(one, 1, 0), 0)[0] for one in (lenient, strict)]
            assert costs[0] == costs[1] < 20
            tried += 1
    assert tried > 12


@pytest.mark.parametrize("seed", range(8))
def test_a_graph_answers_as_the_machine(seed):
    rng, vocabulary = Random(seed), Vocabulary("dcbaX")
    network, table = Cursors(Settings(), len(vocabulary), None), {}
    network.codes[RESERVED : RESERVED + 4] = torch.tensor([5, 4, 3, 2])
    sources = [tuple(rng.choices("abcdabcdXyz", k=rng.randint(1, 9))) for _ in range(30)]
    tapes = [*map(any_tape, [rng] * 30)]
    programs = (any_program(rng) for _ in count())
    program = next(
        one for one in programs if sum(bool(p.Machine(one).run(t, 9).answer) for t in tapes) > 9
    )
    for tape in tapes:
        for _, moment in zip(range(30), program.walk(tape), strict=False):
            for register in 0, 1:
                code = rng.choice([p.END, *CODES, int(network.codes[-1])])
                table[register, moment.cell] = code * (moment.rule < p.RULES), rng.randrange(2)
    network.program = torch.tensor(program.numbers())
    network.table = torch.tensor([(*key, *entry) for key, entry in table.items()])
    network.refresh()
    alphabet = Alphabet(written=tuple("abcX")) if seed % 3 == 0 else None
    model, layout = NetworkStepModel(network, vocabulary, alphabet=alphabet), Layout()
    graph = OnnxModel(to_onnx(model, WRITER, Feedback(), layout, Table()))
    ours = Predictor(model, Feedback(), layout.notation).trace(sources)
    for one, its in zip(ours, graph.traces(sources), strict=True):
        assert (one.answer, one.status == "halted") == (its.answer, its.status == "halted")
        assert one.confidence == pytest.approx(its.confidence, abs=1e-5)


@pytest.mark.parametrize(("wrong", "noise"), [(0, 0), (0.01, 0.07)])
def test_merging_finds_the_fewest_registers(wrong, noise):
    rng = Random(0)

    def run():
        total = 0
        for digit in rng.choices(range(3), k=6):
            total += digit
            yield digit, 2 + (total + (rng.random() < wrong)) % 5

    table = merged([[*run()] for _ in range(600)], noise)
    assert len(table) == 5 * 3
    register, written = 0, []
    for _ in range(10):
        code, register = table[register, 2]
        written.append(code - 2)
    assert written == [2, 4, 1, 3, 0] * 2


def test_a_program_gets_its_borrow_and_drops_any_number_of_leading_zeros():
    rng, minus = Random(0), 4

    def row(a, b):
        tape = 0, *(minus if one == "-" else 2 + int(one) for one in f"{a:b}-{b:b}"), 1
        return p.Row(tape, tuple(2 + int(one) for one in f"{a - b:b}"))

    numbers = ([rng.getrandbits(rng.randint(1, 8)) for _ in "ab"] for _ in range(600))
    judge = Judge([row(max(pair), min(pair)) for pair in numbers])
    column = p.Rule(write=p.TABLE, view=3, offset_a=-1, offset_b=-1)
    rules = column._replace(sees_b=1 << minus, offset_b=0), column._replace(sees_a=4), column
    judge.consider(p.Program(1, 2, 1 << minus, (p.FIRST_MARK, -1, p.RIGHT, -1), rules))
    machine, long = judge.final().machine, row(2**300 + 5, 2**300 - 1)
    assert (len(machine.program.rules), machine.registers) == (2, 2)
    assert machine.run(long.tape, 3).answer == long.answer


def test_a_right_machine_is_not_replaced_by_a_wrong_one_from_more_rows():
    rng = Random(0)
    sources = (rng.choices((0, 1), k=rng.randint(30, 60)) for _ in range(1500))
    rows = [
        p.Row((0, *(2 + bit for bit in bits), 1), tuple(2 + (n % 6 > 2) for n in accumulate(bits)))
        for bits in sources
    ]
    judge = Judge(rows)
    judge.consider(p.Program(rules=(p.Rule(write=p.TABLE, view=1, offset_a=1),)), ())
    found = judge.final()
    assert found.share == 1
    assert all(found.machine.run(row.tape, 60).answer == row.answer for row in rows[:50])


def made_by_hand(words, codes, rules, cells):
    """`cells` has the code to write for each rule and token of A."""
    vocabulary = Vocabulary(words)
    network = Cursors(Settings(), len(vocabulary), None)
    network.codes[vocabulary.encode([*codes], {})] = torch.tensor([*codes.values()])
    ids = dict(zip(words, network.codes[RESERVED:].tolist(), strict=True)) | {None: p.END}
    sign = p.RIGHT_EDGE * p.STATES * p.RULES
    table = [(0, ((sign + rule) * 64 + x) * 64, ids[word], 0) for (rule, x), word in cells.items()]
    network.program, network.table = (
        torch.tensor(p.Program(rules=rules).numbers()),
        torch.tensor(table),
    )
    network.trust.data += 5
    network.refresh()
    return NetworkStepModel(network, vocabulary)


def as_onnx(model):
    return to_onnx(model, WRITER, Feedback(), Layout(), Table())


COPY = p.Rule(write=p.COPY_A, offset_a=1)


def test_an_answer_that_leaves_out_an_unseen_token_is_unsure():
    rules = COPY._replace(sees_a=0b111), p.Rule(offset_a=1)
    keeps_a = made_by_hand("ab", {"a": 2, "b": 3}, rules, {(0, 0): None, (1, 0): None})
    copies = made_by_hand("ab", {"a": 2, "b": 3}, (COPY,), {(0, 0): None})
    sources = [tuple("aba"), tuple("axa")]
    for model, expected in (keeps_a, [0.99, 0.1]), (copies, [0.99, 0.99]):
        ours = Predictor(model, Feedback(), Layout().notation).trace(sources)
        for traces in ours, OnnxModel(as_onnx(model)).traces(sources):
            assert [one.confidence for one in traces] == pytest.approx(expected, abs=0.01)


def test_an_onnx_file_does_not_show_the_order_of_the_rows():
    rules = (p.Rule(write=p.TABLE, view=1, offset_a=1),)
    cells = {(0, 2): "X", (0, 3): "Y", (0, p.RIGHT_EDGE): None}
    one = made_by_hand("abXY", {"a": 2, "b": 3}, rules, cells)
    other = made_by_hand("baYX", {"a": 2, "b": 3}, rules, dict(reversed(cells.items())))
    assert as_onnx(one) == as_onnx(other)
    assert [each.answer for each in OnnxModel(as_onnx(one)).traces([tuple("ba")])] == [tuple("YX")]


def test_typos_in_the_answers_do_not_hand_the_trials_to_a_network():
    model, source = made_by_hand("ab", {"a": 2, "b": 3}, (COPY,), {(0, 0): None}), "ab" * 20
    answers = source, source[:9] + "a" + source[10:], source[:9] + source[10:], source[::-1]
    steps = [Step(tuple(source), (*one, "[END]"), (-1,) * (len(one) + 1)) for one in answers]
    right, typo, gap, other = (-score for score in model.score(steps))
    assert right < 0.01 < gap < typo < other / 4
    # A network can do no better than to know how often and how a token is mistyped.
    least = 5 + math.log(len(source))
    program, network = (Verdict(1, {"": False}, loss) for loss in (typo, least))
    assert not network.beats(program)


def test_a_run_that_starts_from_another_keeps_its_program(tmp_path, monkeypatch):
    rng = Random(0)
    texts = ("".join(rng.choices("bcd", k=rng.randint(2, 9))) for _ in range(300))
    rows = [(one, one.replace("c", "")) for one in texts if set(one) != {"c"}]
    iterdec.train(rows, tmp_path / "old", model="cursors", quiet=True)
    monkeypatch.setattr(Sample, "annealed", lambda *_, **__: (0, p.Program()))  # It finds nothing.
    new = [("bcad", "bad")]  # Its new token moves the codes of all the others.
    run = iterdec.train(new, tmp_path / "new", start_from=tmp_path / "old", updates=1, quiet=True)
    assert run.predict(["bcd" * 20]) == ["bd" * 20]


def sums(rows):
    rng = Random(0)
    pairs = ([rng.randrange(10 ** rng.randint(1, 7)) for _ in "ab"] for _ in range(rows))
    return [(f"{a}+{b}", str(a + b)) for a, b in pairs]


def models_for(rows, **choices):
    return {one.settings.model: one.settings for one in plan(rows, choices)}


def test_it_is_a_candidate_only_for_many_rows_over_a_few_even_tokens():
    rng, letters = Random(0), "etaoinshrdlucmfwypvbgkqjxz"

    def words(weights):
        texts = (rng.choices(letters, weights, k=rng.randint(3, 9)) for _ in range(600))
        return [("".join(one), "".join(one[::-1])) for one in texts]

    assert "cursors" in models_for(words([1] * 26))
    assert "cursors" not in models_for(words([0.85**rank for rank in range(26)]))
    assert "cursors" not in models_for(sums(150))
    assert "cursors" not in models_for(sums(600), layers=2)
    assert "cursors" not in models_for(sums(600), scheme="discovered")
    assert "cursors" not in models_for(sums(600), copy_decoder=False)
    assert models_for(sums(600), updates=150)["cursors"].rounds == 3


def test_beside_steps_it_gets_a_glance_unless_the_pairs_translate():
    def rounds(rows):
        own = [one for one in plan(rows, {}) if one.settings.model == "cursors"][:1]
        assert own
        return [one.settings.rounds for one in for_a_glance(own)]

    letters = str.maketrans("0123456789", "abcdefghij")
    assert rounds(sums(400)) == [2]
    assert rounds([(source, answer.translate(letters)) for source, answer in sums(400)]) == []


def test_a_program_that_is_nearly_right_at_most_doubles_a_short_search(monkeypatch):
    rounds, nearly = [], Judged(p.Machine(p.Program(rules=(COPY,))), share=0.9, cost=100)
    monkeypatch.setattr(search_module, "_round", lambda *_: rounds.append(1) or p.Program())
    monkeypatch.setattr(Judge, "consider", lambda judge, *_: setattr(judge, "best", nearly))
    rows = [p.Row((0, *[2] * size, 1), (2,) * size) for size in range(3, 30)]
    search_module.search(rows, p.Program(), kernels_of("cursors"), Random(0), 2, math.inf)
    assert len(rounds) == 4


def test_the_plain_command_learns_a_carry_and_holds_on_long_numbers(tmp_path, cli, monkeypatch):
    (file := tmp_path / "pairs.tsv").write_text("".join(f"{a}\t{b}\n" for a, b in sums(2500)))
    folder, judge = tmp_path / "run", choosing.try_out

    def stopped(*arguments):
        judge(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(choosing, "try_out", stopped)
        with pytest.raises(KeyboardInterrupt):
            iterdec.train(file, folder, quiet=True)
    monkeypatch.setattr(model_module, "search", None)  # A finished search is not made again.
    run = iterdec.train(file, folder, resume=True, quiet=True)
    assert run.settings.model == "cursors"
    assert "--model cursors --rounds 36" in RunFolder(folder).read_manifest().flags
    with pytest.raises(iterdec.InputError, match="train a new run with more --rounds"):
        iterdec.train(file, folder, resume=True, updates=50)

    source, answer = f"{3**2000}+{7**1000}", str(3**2000 + 7**1000)
    assert run.predict([source]) == run.predict([source], beam=3) == [answer]
    sure, unsure = run.results(["1234567890123+456", "1234567890123+4x6"])
    assert sure.reliability > 0.9 > 0.5 > unsure.reliability

    lines = [line.split() for line in cli("trace", folder, "957+68").out.splitlines()]
    assert lines[1][:4] == ["cursor", "A", "cursor", "B"]
    assert ({*lines[2][:4]}, lines[2][-1]) == ({"3:", "'7'", "6:", "'8'"}, "'5'")
    assert cli("report", folder, "--out", tmp_path / "report.html").status == 0
    assert "cursor B" in (tmp_path / "report.html").read_text()
    assert cli("onnx", folder, "--out", tmp_path / "run.onnx").status == 0
    assert cli("predict", tmp_path / "run.onnx", stdin=source.encode()).out.strip() == answer


def test_a_program_that_was_lucky_in_validation_does_not_replace_steps():
    lucky, right = (Verdict(1, {"": True}, -math.log(share)) for share in (0.93, 0.995))
    assert not choosing._explains_as_much(lucky, Discovery(200, 200))
    assert choosing._explains_as_much(lucky, Discovery(200, 184))
    assert choosing._explains_as_much(right, Discovery(200, 200))


def test_without_a_compiler_it_is_refused_or_passed_over_with_a_note(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("ITERDEC_KERNELS", "0")
    with pytest.raises(InputError, match="need a C compiler"):
        iterdec.train(sums(100), tmp_path / "run", model="cursors", quiet=True)
    monkeypatch.setattr(choosing, "LEAST_BUDGET", 1)
    iterdec.train(sums(250), tmp_path / "plain", scheme="direct", updates=2, width=16)
    assert "no program was searched for: the cursors need" in capsys.readouterr().err
