"""Results as a person reads them in a terminal."""

import math
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import TYPE_CHECKING

from rich.cells import cell_len
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from iterdec.cli.answerer import ENDINGS
from iterdec.core.errors import counted, quoted
from iterdec.core.notation import Notation
from iterdec.core.steps import SEP2, Step, Tokens, Unit, differing, spell, without_end
from iterdec.core.task import Task
from iterdec.core.terminal import console, printable
from iterdec.core.trace import Trace, TraceStep
from iterdec.evaluation.confidence import Confidence
from iterdec.evaluation.evaluate import Evaluation, Origin, Result
from iterdec.evaluation.scores import ANSWERED, Score, percent

if TYPE_CHECKING:
    from iterdec.models.interface import HiddenStep

BREAKDOWN_ROWS = 8
FAILURES_SHOWN, CONFUSIONS_SHOWN = 3, 4
LONG_TEXT, SHOWN_AROUND = 40, 36


def tasks(tasks: Iterable[Task]) -> None:
    for task in tasks:
        tests = task.official.tests if task.official else task.tests
        data = ["generated"] * callable(task.train) + ["official"] * bool(task.official)
        print(f"{task.name}: {task.summary}")
        print(f"  schemes    {', '.join(task.schemes)}".replace(",", " (default),", 1))
        print(f"  test sets  {', '.join(tests)}")
        if task.harder:
            print(f"  harder     {', '.join(task.harder)}")
        print(f"  data       {', '.join(data)}")


def gold_steps(steps: Sequence[Step], notation: Notation) -> None:
    if _rewrites(steps[0].input, steps) and SEP2 not in steps[0].input:
        print(printable(notation.spell_source(steps[0].input)))
        for step in steps:
            print(_shown(step.output, notation.answer))
    else:
        for step in steps:
            source = printable(notation.spell_source(step.input))
            print(f"{source}  ->  {_shown(step.output, notation.answer)}")


def trace(
    trace: Trace,
    notation: Notation,
    known: Trace | None = None,
    hidden: Sequence[tuple["HiddenStep", Tokens]] = (),
) -> None:
    """`known` has the training file's answer, which stands whatever the model's steps lead to."""
    first = trace.steps[0].input if trace.steps else trace.source
    # An input that merely adds to the source is not worth showing, but a new format is.
    start = trace.source if first[: len(trace.source)] == trace.source else first
    out, unit = console(), notation.answer
    # Where the two sides are written differently, all of the output is a change.
    rewrites = _rewrites(start, trace.steps) and notation.is_plain and not hidden
    out.print(f"{'source':<13}{printable(notation.spell_source(start))}")
    if hidden:
        out.print(Padding.indent(_hidden_table(trace.source, hidden), 13))
    for number, step in enumerate(trace.steps, 1):
        out.print(f"{number:>4} {math.exp(step.score):>6.1%}  ", end="")
        if rewrites:
            out.print(*_rewrite_lines(step, unit), sep="\n")
        else:
            out.print(Text(_shown(step.output, unit), "green"))
    if known:
        if trace.answer != known.answer:
            out.print(f"{'network':<13}{_shown(trace.answer, unit) or 'no answer'}")
        out.print(f"{'answer':<13}{_shown(known.answer, unit)}  (known from the training file)")
    elif trace.status in ANSWERED:
        out.print(f"{'guess' if trace.unseen_tags else 'answer':<13}{_shown(trace.answer, unit)}")
    elif trace.answer:
        out.print(f"{'guess':<13}{_shown(trace.answer, unit)}  ({trace.status})")
    else:
        out.print(ENDINGS[trace.status])


def _hidden_table(source: Tokens, steps: Sequence[tuple["HiddenStep", Tokens]]) -> Table:
    headings = "cursor A", "cursor B", "state", "register", "writes"
    table = Table(*headings, box=None, padding=(0, 2, 0, 0))
    seen = [*(f"{at}: {quoted(one)}" for at, one in enumerate(source, 1)), "end", "start"]
    for step, written in steps:
        cells = *(seen[at] for at in step.places), step.state, step.register, *map(quoted, written)
        table.add_row(*(Text(printable(str(one))) for one in cells))
    return table


def _shown(tokens: Tokens, unit: Unit) -> str:
    return printable(spell(tokens, unit))


def _rewrites(source: Tokens, steps: Sequence[Step | TraceStep]) -> bool:
    """Whether each step's input is just the output before it."""
    before = [source, *(step.output for step in steps)]
    return all(step.input == tokens for step, tokens in zip(steps, before, strict=False))


def _rewrite_lines(step: TraceStep, unit: Unit) -> tuple[Text, Text]:
    """The output with its new part marked, and what that part replaced."""
    before, after = step.input, without_end(step.output)
    removed, added = differing(before, after)
    old = _shown(before[removed.start : removed.stop], unit)
    new = _shown(after[added.start : added.stop], unit)
    output, end = Text(_shown(step.output, unit)), len(_shown(after[: added.stop], unit))
    output.stylize("bold green", end - len(new), end)
    if old and new:
        change = f"{old} -> {new}"
    else:
        change = f"removed {old}" if old else f"added {new}" if new else "no change"
    return output, Text(f"{'':13}({change})", "dim")


def score(score: Score) -> str:
    low, high = (percent(end, 2) for end in score.interval)
    return (
        f"{percent(score.exact_match, 2)} ({score.correct:,} of {score.examples:,}; "
        f"95% interval {low} to {high})"
    )


def evaluation(evaluation: Evaluation, lacks_task: bool = False) -> None:
    _print_origin(evaluation.origin)
    for name, result in evaluation.tests.items():
        console().print(Text(f"\n{name}: exact match {score(result)}", "bold"))
        _print_counts(result)
        _print_confidence(result.confidence)
        _print_breakdowns(result)
        _print_failures(result)
    if lacks_task and any(result.failures for result in evaluation.tests.values()):
        print("\nto see the first wrong step of each failure, pass --task FILE.py:NAME")
    if advice := evaluation.advice:
        print("", *advice.reasons, f"to train on: {printable(advice.command)}", sep="\n")


def _print_origin(origin: Origin) -> None:
    limit = f", first {origin.test_limit:,} of each set" if origin.test_limit else ""
    beam = f" and a beam of {origin.search.beam}" if origin.search.beam > 1 else ""
    several = f" (an ensemble of {origin.ensemble})" if origin.ensemble > 1 else ""
    added = origin.augmented_examples
    data = origin.training_data + f", {added:,} of them augmented" * bool(added)
    lines = (
        f"{origin.task}, {origin.scheme}, {origin.model} model{several}, seed {origin.seed}, "
        f"iterdec {origin.version}",
        f"trained on {origin.training_examples:,} examples ({data}): "
        f"{origin.updates:,} updates in {origin.seconds:,.0f} s on {origin.hardware}"
        f"{'' if origin.finished else ', unfinished'}",
        f"test data: {origin.test_data}{limit}, with the {origin.checkpoint} checkpoint "
        f"(update {origin.checkpoint_update:,}){beam}",
    )
    print(*map(printable, lines), sep="\n")


def _print_counts(result: Result) -> None:
    if result.seen and result.unseen:
        print(f"  seen sources, which were also trained on: {score(result.seen)}")
        print(f"  unseen sources: {score(result.unseen)}")
    if result.known:
        print(f"  answered from the training file: {counted(result.known, 'known example')}")
    if result.baseline:
        print(f"  the baseline, look up or else copy: {score(result.baseline)}")
    if result.any_answer:
        print(f"  by source, where any listed answer is right: {score(result.any_answer)}")
    if (errors := result.token_errors).edits:
        edits = f"{counted(errors.edits, 'edit')} for {counted(errors.tokens, 'token')}"
        print(f"  error rate by token {errors.rate:.2%} ({edits})")
    if result.single_steps:
        print(f"  single steps {score(result.single_steps)}")
    print(
        f"  did not halt {result.did_not_halt:,}, cycle {result.cycle:,}, "
        f"truncated {result.truncated:,}; decoded in {result.seconds:,.1f} s\n"
        f"  also in the training data: {result.overlap:,} examples; "
        f"unseen words: {result.unseen_words:,}, in {result.examples_with_unseen_words:,} examples"
    )


def _print_confidence(confidence: Confidence) -> None:
    if confidence.auroc is None:
        return
    print(
        f"  confidence tells right answers from wrong ones with an AUROC of {confidence.auroc:.3f}"
    )
    for kept in confidence.thresholds:
        wrong = kept.examples - kept.correct
        print(f"    at least {kept.threshold:<5}  {kept.examples:,} answers, {wrong:,} wrong")


def _print_breakdowns(result: Result) -> None:
    breakdowns = {"source length": result.by_length, "steps": result.by_steps}
    if shown := [_table(name, _binned(one)) for name, one in breakdowns.items() if len(one) > 1]:
        tables = Table.grid(padding=(0, 4))
        tables.add_row(*shown)
        console().print(tables)
    if len(result.by_case) > 1:
        console().print(_table("case", result.by_case.items()))


def _table(title: str, scores: Iterable[tuple[str, Score]]) -> Table:
    table = Table(box=None, padding=(0, 0, 0, 2))
    for heading in title, "examples", "exact match":
        table.add_column(heading, justify="right")
    for label, group in scores:
        table.add_row(Text(printable(label)), f"{group.examples:,}", percent(group.exact_match, 2))
    return table


def _binned(scores: dict[int, Score]) -> Iterable[tuple[str, Score]]:
    lowest = min(scores)
    width = math.ceil((max(scores) - lowest + 1) / BREAKDOWN_ROWS)
    for _, members in groupby(scores, lambda key: (key - lowest) // width):
        keys = list(members)
        examples = sum(scores[key].examples for key in keys)
        label = f"{keys[0]}-{keys[-1]}" if len(keys) > 1 else str(keys[0])
        yield label, Score(examples, sum(scores[key].correct for key in keys))


def _print_failures(result: Result) -> None:
    if common := [one for one in result.confusions[:CONFUSIONS_SHOWN] if one.examples > 1]:
        pairs = (f"{quoted(one.gold)} -> {quoted(one.answer)} ({one.examples:,})" for one in common)
        print(printable(f"  commonest confusions, gold -> model: {', '.join(pairs)}"))
    failures = {one.number: one for one in result.failures if not one.listed}
    for failure in (failures[number] for number in result.typical_failures[:FAILURES_SHOWN]):
        if step := failure.first_wrong_step:
            print(
                f"  example {failure.number:,} ({failure.status}) went wrong at step {step.number}"
            )
            lines = {"input": step.input, "gold": step.gold, "model": step.output}
        else:
            cause = "the training file disagrees" if failure.known else failure.status
            print(f"  example {failure.number:,} ({cause})")
            lines = {"source": failure.source, "gold": failure.gold, "model": failure.answer}
        gold, answer = lines.pop("gold"), lines.pop("model")
        for label, text in [
            *((key, _clipped(text)) for key, text in lines.items()),
            *_compared(gold, answer),
        ]:
            print(f"    {label:<7}{text}")
    if (more := len(failures) - FAILURES_SHOWN) > 0:
        print(f"  {more:,} more failures; --json lists them all")


def _clipped(text: str) -> str:
    return printable(text[:600]) + " …" * (len(text) > 600)


def _compared(gold: str, answer: str) -> list[tuple[str, str]]:
    """Two texts. Long ones are shown around their first difference, with a mark below it."""
    if max(len(gold), len(answer)) <= LONG_TEXT or not answer:
        return [("gold", _clipped(gold)), ("model", _clipped(answer))]
    at = differing(tuple(gold), tuple(answer))[0].start
    start, stop = max(at - SHOWN_AROUND, 0), at + SHOWN_AROUND
    before = "… " * (start > 0) + printable(gold[start:at])
    shown = [before + printable(one[at:stop]) + " …" * (len(one) > stop) for one in (gold, answer)]
    mark = f"{' ' * cell_len(before)}^ differs from character {at + 1:,} on"
    return [("gold", shown[0]), ("model", shown[1]), ("", mark)]
