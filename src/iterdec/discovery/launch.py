"""Discovery as the first stage of a training run."""

import hashlib
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from iterdec.core.errors import quoted
from iterdec.core.notation import Notation
from iterdec.core.settings import Layer, Settings
from iterdec.core.steps import NOT_COPIED, Example, Tokens, direct
from iterdec.core.task import DISCOVERED, Task
from iterdec.core.terminal import console, printable, progress
from iterdec.discovery.method import Discovery, discover
from iterdec.discovery.nesting import looks_compositional
from iterdec.loop.step_model import StepModel
from iterdec.models.devices import find_device
from iterdec.models.user_code import UserCode
from iterdec.runs.folder import RunFolder
from iterdec.runs.records import Discovered, Request
from iterdec.tasks.splits import make_splits
from iterdec.training import start
from iterdec.training.checkpoints import load_network
from iterdec.training.choices import settings_for
from iterdec.training.recipes import REDRAW
from iterdec.training.resume import resume
from iterdec.training.stages import Workplace

KINDS_SHOWN = 8


def find_steps_and_begin(
    task: Task, settings: Settings, place: Workplace, overwrite: bool, request: Request
) -> None:
    """Discovery sees the sources and answers of the training split, and nothing else."""
    folder, log, settings = place.folder, place.log, start.with_absolute_paths(settings)
    start.check_machine(settings, place.group)
    start.check_free(folder, overwrite)
    with progress(log, "splitting the examples"):
        rows = make_splits(task, settings).train
    pairs = [Example(one.source, one.answer, line=one.line) for one in rows]
    paths = settings.model_dump(include=set(start.PATHS), exclude_none=True)
    learn = partial(_learn, place, settings)
    began = time.perf_counter()
    with folder.locked():
        folder.write_request(replace(request, choices=request.choices | paths))
        try:
            with progress(log, "finding steps") as show:
                found = discover(pairs, learn, settings.seed, lambda text: show(description=text))
        except KeyboardInterrupt:
            log.print("stopped while finding steps; continue with --resume")
            raise
    record = Discovered(found.pairs, found.explained, round(time.perf_counter() - began, 2))
    for line in describe(found, settings.notation):
        log.print(printable(line))
    if found.found and request.preset == "fast":
        settings = settings.changed(_recipe(found, settings, request.choices))
    elif not found.found and task.pairs:
        as_read = settings.model_dump(include={"tokens", "target_tokens"})
        choices = request.choices | as_read | {"scheme": "direct"}
        settings = settings_for(task, request.preset, choices).changed({"scheme": DISCOVERED})
        pairs = make_splits(task, settings).train
    start.begin(
        task, settings, place, overwrite, start.Found(_traces(found, pairs, task.added), record)
    )


def traces_of(place: Workplace, rows: list[Example], settings: Settings) -> list[Example]:
    """The traces that a search of these rows alone gives."""
    pairs = [Example(one.source, one.answer, line=one.line) for one in rows]
    with progress(place.log, "finding steps without the test rows"):
        found = discover(pairs, partial(_learn, place, settings), settings.seed, lambda _: None)
    return _traces(found, pairs)


def _recipe(found: Discovery, settings: Settings, choices: Layer) -> Layer:
    """What the steps that were found call for, where the user has not chosen."""
    layer: dict[str, object] = {}
    if not {"updates", "seconds"} & choices.keys():
        layer["updates"] = found.updates
    if settings.model == "span":
        # With a file's wider radius, only the end of a short state is ever far from its step.
        layer["radius"] = Settings().radius
    if found.from_left and settings.augment:
        layer["redraw"] = REDRAW
    return {name: value for name, value in layer.items() if name not in choices}


def suggestion(pairs: Sequence[Example]) -> str | None:
    if not looks_compositional(pairs):
        return None
    return (
        f"note: parts of these sources look like sources themselves; --scheme {DISCOVERED} may "
        "find steps that hold on longer ones"
    )


def describe(found: Discovery, notation: Notation) -> Iterator[str]:
    text = notation.spell_source
    if not found.found:
        yield "found no steps in these pairs, so the model will answer in one step, as with direct"
        return
    share = found.explained * 1000 // found.pairs / 10
    yield f"found steps that explain {found.explained:,} of {found.pairs:,} pairs ({share}%)"
    for kind in found.kinds[:KINDS_SHOWN]:
        example = f"{quoted(text(kind.before))} -> {quoted(text(kind.after))}"
        yield f"  {kind.count:>9,}  {quoted(text(kind.pattern)):<24} as in {example}"
    if len(found.kinds) > KINDS_SHOWN:
        yield f"  {'':9}  and {len(found.kinds) - KINDS_SHOWN:,} rarer kinds"
    if one := found.unexplained:
        place = f", on line {one.line}" if one.line else ""
        pair = (
            f"{quoted(text(one.source), 100)} -> {quoted(notation.spell_answer(one.answer), 100)}"
        )
        yield f"  one that they do not explain{place}: {pair}"


def _learn(
    place: Workplace, outer: Settings, examples: Sequence[Example], updates: int
) -> StepModel:
    """Train a model of single steps as a run of its own, so that it can be resumed or reused."""
    name = hashlib.sha256(repr((examples, updates, outer.seed)).encode()).hexdigest()[:16]
    place.folder.make(work := place.folder.discovery)
    work.make(folder := RunFolder(work.path / name))
    inner = Workplace(folder, UserCode(), console(quiet=True), is_part=True)
    # Every step is wanted for training, so the one that is set aside is nominal.
    task = Task(name, "single steps", {"direct": direct()}, examples, tests={"test": examples[:1]})
    shared = outer.model_dump(include={"seed", "device", "threads"})
    settings = Settings(scheme="direct", updates=updates, valid_examples=1, **shared)
    if folder.holds_run():
        resume(task, shared, inner)
    else:
        start.begin(task, settings, inner, overwrite=True)
    device = find_device(settings.device)
    return load_network(folder, "last", UserCode(), device, settings.threads)[0]


def _traces(
    found: Discovery, pairs: Sequence[Example], added: Iterable[Tokens] = ()
) -> list[Example]:
    """A row that the rules leave out may be a mistake, unless the user added it to correct them."""
    traces = [
        replace(one, origins=origins)
        for one, origins in zip(found.examples, found.origins, strict=True)
    ]
    if found.found:
        untraced = set(added) - {one.source for one in traces}
        pairs = [one for one in pairs if one.source in untraced]
        traces = [one for one in traces if untraced.isdisjoint(one.outputs[:-1])]
    return traces + [
        replace(one, outputs=(one.answer,), origins=((NOT_COPIED,) * len(one.answer),))
        for one in pairs
    ]
