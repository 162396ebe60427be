"""What benchmarks/speed.py times. Each function runs in a new process, on one thread."""

import os
from dataclasses import replace
from functools import partial
from itertools import islice, zip_longest
from pathlib import Path
from random import Random
from timeit import timeit

import peers
import torch
from torch.utils.flop_counter import FlopCounterMode

import iterdec
from iterdec.core.steps import Example, spell, without_end
from iterdec.evaluation.scores import is_right
from iterdec.loop.options import Options
from iterdec.loop.predictor import Predictor
from iterdec.models.batching import StepTable, training_batches
from iterdec.models.build import build_model
from iterdec.models.devices import describe_hardware
from iterdec.models.kernels import find_kernels
from iterdec.models.user_code import UserCode
from iterdec.tasks import TASKS
from iterdec.tasks.pcfg.generator import SYMBOLS
from iterdec.tasks.splits import held_out_tests
from iterdec.trained import Trained
from iterdec.training.dataset import prepare
from iterdec.training.optimiser import Optimiser
from iterdec.training.plan import resolve
from iterdec.training.trainer import parts_of

torch.set_num_threads(1)
torch.set_flush_denormal(True)  # As iterdec does, so the peers get it too.

TASK = TASKS["pcfg/productivity"]
LIMITS = Options(max_steps=64, max_length=1024)
_open = partial(Trained, device="cpu")
_seconds = partial(timeit, setup="gc.enable()", number=1)
Rounds = list[list[peers.Step]]
"""The first step of every trace, then the second, and so on."""


def hardware() -> str:
    instructions = torch.backends.cpu.get_cpu_capability()
    return f"{describe_hardware(torch.device('cpu'), 1)}, {instructions}"


def matmul_rate() -> float:
    """The most floating-point operations a second seen in a product of large matrices."""
    matrix = torch.randn(1024, 1024)
    return 2 * 1024**3 / min(_seconds(lambda: matrix @ matrix) for _ in range(10))


def training_rate(
    peer: bool, preset: str, updates: int, family: str = "transformer"
) -> dict[str, float]:
    """The same batches, cut into the same parts, under the same fused Adam."""
    choices = {"model": family, "optimiser": "adam", "examples": 4000, "valid_examples": 1}
    task, settings = resolve(TASK.name, preset, choices)
    table = prepare(task, settings).steps
    words = len(table.vocabulary)
    model = peers.T5(words, settings) if peer else build_model(settings, words, UserCode())
    model.label_smoothing = settings.label_smoothing
    optimiser = Optimiser(model, settings)

    def train(batches: list) -> None:
        for batch in batches:
            losses = (model.loss(part).sum() / len(batch) for part in parts_of(batch, settings))
            optimiser.update(losses, 1e-4)

    def tokens(batches: list) -> int:
        return sum(len(step.input) + len(step.output) for batch in batches for step in batch)

    stream = training_batches(table, settings)
    warm_up, timed = list(islice(stream, max(updates // 8, 1))), list(islice(stream, updates))
    with FlopCounterMode(display=False) as counter:
        train(warm_up)
    rate = tokens(timed) / _seconds(lambda: train(timed))
    return {"tokens": rate, "flops": rate * counter.get_total_flops() / tokens(warm_up)}


def trained(run: Path, **settings: object) -> float:
    """Train the run unless it is there, and return the seconds that it took."""
    resume = (run / "run.json").exists()
    iterdec.train(TASK.name, run, resume=resume, quiet=True, device="cpu", **settings)
    return _open(run).manifest.seconds


def our_decoding(run: Path, data: str, size: int, without: str) -> dict[str, object]:
    """The kernels are compiled before the clock starts, as the peers are set up before it."""
    os.environ["ITERDEC_KERNELS"] = "0" if without == "kernels" else "1"
    model = replace(_open(run).model, drafting=without != "drafting")
    predictor = Predictor(model, TASK.scheme().feedback)
    examples, traces = _sample(data, size), []
    sources = [example.source for example in examples]
    if without != "kernels" and not _has_kernels(model.network):
        raise SystemExit("the kernels could not be compiled; install a C compiler as cc")
    seconds = _seconds(lambda: traces.extend(predictor.trace(sources, LIMITS)))
    rounds: Rounds = []
    seen = set()  # We decode a repeated state once, so the peers are spared it too.
    for steps in zip_longest(*(trace.steps for trace in traces)):
        new = {step.input: step.output for step in steps if step and step.input not in seen}
        seen.update(new)
        lengths = (len(without_end(output)) + 1 for output in new.values())
        inputs = (model.vocabulary.encode(tokens, {}) for tokens in new)
        rounds += [list(zip(inputs, lengths, strict=True))] if new else []
    return {
        "outputs": [[step.output for step in trace.steps] for trace in traces],
        "seconds": seconds,
        "right": sum(map(is_right, traces, examples)) / len(examples),
        "rounds": rounds,
        "runaways": sum(length > LIMITS.max_length for steps in rounds for _, length in steps),
        "vocabulary": len(model.vocabulary),
    }


def answering(run: Path, data: str, size: int, part: slice, threads: int) -> float:
    """The seconds for a part of a sample, once the kernels are compiled."""
    opened = iterdec.load(run, device="cpu", threads=threads)
    sources = [spell(example.source) for example in _sample(data, size)[part]]
    opened.predict(["1"], max_length=1)
    return _seconds(lambda: opened.predict(sources))


def decoding_flops(run: Path, data: str) -> float:
    """A second. They are counted in torch, a source at a time, so that no padding counts."""
    predictor, sources = _open(run).predictor, [one.source for one in _sample(data, 100)]
    seconds = min(_seconds(lambda: list(predictor.trace(sources))) for _ in range(3))
    os.environ["ITERDEC_KERNELS"] = "0"
    with FlopCounterMode(display=False) as counter:
        for source in sources:
            list(predictor.trace([source]))
    return counter.get_total_flops() / seconds


def peer_decoding(
    name: str, rounds: Rounds, vocabulary: int, batch_tokens: int, folder: Path
) -> dict[str, object]:
    """The peer reads the same inputs as we did, and is held to our outputs' lengths."""
    replay, written = peers.REPLAYS[name](vocabulary, folder), []
    replay(rounds[0][:8], batch_tokens)

    def timed(runaways: bool) -> float:
        parts = ([s for s in steps if (s[1] > LIMITS.max_length) == runaways] for steps in rounds)
        return _seconds(lambda: written.extend(replay(one, batch_tokens) for one in parts if one))

    ended, runaways = timed(False), timed(True)
    expected = sum(length for steps in rounds for _, length in steps)
    if sum(written) != expected:
        raise SystemExit(f"{name} wrote {sum(written):,} tokens, and not {expected:,}")
    return {"seconds": ended + runaways, "without_runaways": ended}


def exact_match(run: Path, data: str) -> float:
    return iterdec.load(run, device="cpu").evaluate(data=data).tests["test"].exact_match


def peer_exact_match(run: Path, data: str, bar: float, **settings: object) -> dict[str, int]:
    """Train T5, and score it until it has made too many errors to reach the bar."""
    choices = {"model": peers.T5, "optimiser": "adam", "unknown_rate": 0.0, "device": "cpu"}
    iterdec.train(TASK.name, run, quiet=True, **choices, **settings)
    model, examples = _open(run, code=UserCode(peers.T5)).model, _sample(data, None)
    scored = wrong = 0
    while scored < len(examples) and wrong <= (1 - bar) * len(examples):
        chunk = examples[scored : scored + 1000]
        sources = [model.vocabulary.encode(one.source, {}) for one in chunk]
        answers = [model.vocabulary.encode(one.answer, {}) for one in chunk]
        found = model.network.solve(sources, LIMITS.max_steps)
        wrong += sum(left != right for left, right in zip(found, answers, strict=True))
        scored += len(chunk)
    return {"examples": len(examples), "scored": scored, "wrong": wrong}


def write_sources(path: Path, count: int) -> None:
    rng = Random(0)
    path.write_text("".join(spell(TASK.train(rng).source) + "\n" for _ in range(count)))


def long_state(run: Path, tokens: int, training: bool) -> None:
    """One step from a program of that length. Only its peak memory is of interest."""
    loaded = _open(run)
    model = loaded.model
    source = ("reverse", *Random(0).choices(SYMBOLS, k=tokens - 1))
    step = StepTable(TASK.scheme().unroll(source), model.vocabulary)[0]
    if training:
        model.network.train().loss([step]).sum().backward()
    elif isinstance(model.network, iterdec.TokenModel):  # Its caches grow, so it must not stop.
        with torch.inference_mode():
            decoder = model.network.start([step.input])
            for token in step.output:
                decoder.advance(torch.tensor([token]))
    else:
        loaded.predictor.step([source], [tokens])


@torch.no_grad()
def _has_kernels(model: torch.nn.Module) -> bool:
    return all(find_kernels(name, model, peers.HEADS, peers.WIDTH) for name in ("span", "softmax"))


def _sample(data: str, size: int | None) -> list[Example]:
    examples = held_out_tests(TASK, data)["test"]
    return Random(0).sample(examples, size or len(examples))
