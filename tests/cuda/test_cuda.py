"""A GPU against the CPU. CI has no GPU, so run `make test-cuda` wherever there is one."""

import subprocess
import sys
from itertools import product
from random import Random

import pytest
import torch
from torch.testing import assert_close

import iterdec
from iterdec.core.settings import Settings
from iterdec.core.steps import NOT_COPIED
from iterdec.core.vocabulary import RESERVED, STOP
from iterdec.models import blocks
from iterdec.models.arithmetic import computing_on
from iterdec.models.batching import EncodedStep
from iterdec.models.build import build_model
from iterdec.models.user_code import UserCode
from iterdec.runs.folder import RunFolder
from iterdec.training.checkpoints import read_checkpoint

GPU = "cuda"
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")

WORDS = [" ".join(row) for size in (2, 3, 4) for row in product("abcd", repeat=size)]
TASK = iterdec.make_task(WORDS, lambda row: [*row[::-1], iterdec.END])
PAIRS = [(source, source[::-1]) for source in WORDS]
SMALL = {"width": 32, "valid_examples": 8, "batch_tokens": 256, "warmup": 10, "quiet": True}
TRANSFORMER = {"model": "transformer", "layers": 2}
RNN = {"model": "rnn", "learning_rate": 0.03}
MODELS = {
    "span": {"model": "span"},
    "relative": TRANSFORMER,
    "copy": TRANSFORMER | {"copy_decoder": True, "dropout": 0.1, "label_smoothing": 0.1},
    "absolute": TRANSFORMER | {"positions": "absolute", "norm": "post"},
    "rope": TRANSFORMER | {"positions": "rope"},
    "alibi": TRANSFORMER | {"positions": "alibi"},
    "gru": RNN | {"average": 5, "teacher_forcing": 0.9},
    "lstm": RNN | {"cell": "lstm", "attention": "bahdanau"},
}
TRAINED = {name: (TASK, choices) for name, choices in MODELS.items()} | {
    "span-from-pairs": (PAIRS, {"model": "span"}),
    "transducer": (PAIRS, {"model": "transducer"}),
    "ensemble": (PAIRS, {"model": "transducer", "ensemble": 2}),
    "bfloat16-span": (PAIRS, {"model": "span", "precision": "bfloat16"}),
    "bfloat16-copy": (TASK, MODELS["copy"] | {"precision": "bfloat16"}),
}


def random_steps():
    rng = Random(0)
    for length in 1, 5, 9, 23:
        source = [rng.randrange(RESERVED, 20) for _ in range(length)]
        origins = [*range(length // 2, length), 0]
        output = [*(source[place] for place in origins), RESERVED, STOP]
        yield EncodedStep(source, output, [*origins, NOT_COPIED, NOT_COPIED])


@pytest.mark.parametrize("long", [256, 4])
@pytest.mark.parametrize("name", MODELS)
def test_the_loss_and_its_gradient_are_the_cpus(name, long, monkeypatch):
    monkeypatch.setattr(blocks, "LONG", long)
    monkeypatch.setattr(blocks, "BLOCK", 4)
    no_chance = {"dropout": 0.0, "attention_noise": 0.0, "teacher_forcing": 1.0}
    settings = Settings(width=32, **MODELS[name] | no_chance)

    def on(device):
        model = build_model(settings, 20, UserCode()).to(device)
        with computing_on(1):
            losses = model.loss([*random_steps()])
            parts = torch.autograd.grad(losses.sum(), [*model.parameters()])
        return losses.detach().cpu(), torch.cat([part.flatten() for part in parts]).cpu()

    (losses, gradient), (found_losses, found) = on("cpu"), on(GPU)
    assert_close(found_losses, losses, rtol=1e-4, atol=0)
    assert (found - gradient).norm() < 1e-4 * gradient.norm()


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("name", TRAINED)
def test_a_run_learns_on_the_gpu_and_answers_the_same_on_the_cpu(name, tmp_path):
    task, choices = TRAINED[name]
    run = iterdec.train(task, tmp_path, updates=150, device=GPU, **SMALL | choices)
    assert RunFolder(tmp_path).read_manifest().hardware == torch.cuda.get_device_name()
    on_cpu, (sources, answers) = iterdec.load(tmp_path, device="cpu"), zip(*PAIRS[::5], strict=True)
    found = run.predict(sources)
    assert sum(map(str.__eq__, found, answers)) > len(answers) / 2
    assert found == on_cpu.predict(sources)
    assert run.predict(sources, beam=3) == on_cpu.predict(sources, beam=3)


@pytest.mark.parametrize(("first", "second"), [("cpu", GPU), (GPU, "cpu")])
def test_a_run_resumes_on_the_other_device(first, second, tmp_path):
    steady = SMALL | TRANSFORMER | {"schedule": "flat", "average": 3}
    iterdec.train(TASK, tmp_path / "moved", updates=3, device=first, **steady)
    iterdec.train(TASK, tmp_path / "moved", updates=6, device=second, resume=True, quiet=True)
    iterdec.train(TASK, tmp_path / "whole", updates=6, device="cpu", **steady)
    moved, whole = (read_checkpoint(RunFolder(tmp_path / n), "last") for n in ("moved", "whole"))
    assert_close(moved.weights, whole.weights, atol=2e-4, rtol=0)


def test_a_run_on_the_gpu_gives_a_report_and_an_onnx_file(cli, tmp_path):
    folder, page, file = tmp_path / "run", tmp_path / "report.html", tmp_path / "model.onnx"
    run = iterdec.train(PAIRS, folder, model="span", updates=150, device=GPU, **SMALL)
    assert cli("report", folder, "--out", page).status == 0
    assert "<svg" in page.read_text("utf-8")
    assert cli("onnx", folder, "--out", file).status == 0
    answered = cli("predict", file, stdin="\n".join(WORDS).encode())
    assert answered.out.splitlines() == run.predict(WORDS)


def test_torchrun_trains_through_nccl(tmp_path, monkeypatch):
    for library in "GLOO", "NCCL":
        monkeypatch.setenv(f"{library}_SOCKET_IFNAME", "lo")
    launch = ["-m", "torch.distributed.run", "--nproc-per-node=gpu", "--rdzv-backend=c10d"]
    loopback = ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    train = ["-m", "iterdec", "train", "cartesian", "--out", tmp_path, "--updates", "20"]
    sizes = ["--examples", "200", "--valid-examples", "2"]
    subprocess.run([sys.executable, *launch, *loopback, *train, *sizes], check=True, timeout=300)
    manifest = RunFolder(tmp_path).read_manifest()
    assert manifest.finished
    assert torch.cuda.get_device_name() in manifest.hardware
