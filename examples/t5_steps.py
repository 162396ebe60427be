"""Fine-tune T5 on the steps of addition and on its plain pairs, and score both through `wrap`.

pip install transformers
python examples/t5_steps.py [UPDATES]
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from random import Random

import torch
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

import iterdec

NAME, BATCH, RATE, SEED = "google-t5/t5-small", 16, 1e-3, 0
EXAMPLES, TESTED = 5000, 50
tokenizer = AutoTokenizer.from_pretrained(NAME)
tokenizer.add_tokens([iterdec.END])


def exported(scheme: str) -> list[dict[str, str]]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "steps.jsonl"
        flags = f"--scheme {scheme} --as steps --examples {EXAMPLES} --seed {SEED}".split()
        command = [sys.executable, "-m", "iterdec", "export", "addition", *flags, "--out", path]
        subprocess.run(command, check=True)
        return [json.loads(line) for line in path.read_text().splitlines()]


def fine_tuned(steps: list[dict[str, str]], updates: int) -> torch.nn.Module:
    torch.manual_seed(SEED)
    model, rng = AutoModelForSeq2SeqLM.from_pretrained(NAME).train(), Random(SEED)
    optimiser = torch.optim.AdamW(model.parameters(), RATE, fused=True)
    for update in range(updates):
        optimiser.param_groups[0]["lr"] = RATE * (1 - update / updates)
        rows = rng.sample(steps, BATCH)
        sources, targets = ([row[key] for row in rows] for key in ("source", "target"))
        batch = tokenizer(sources, text_target=targets, padding=True, return_tensors="pt")
        batch["labels"][batch["labels"] == tokenizer.pad_token_id] = -100
        model(**batch).loss.backward()
        optimiser.step()
        optimiser.zero_grad()
    return model.eval()


def score(model: torch.nn.Module, scheme: str) -> None:
    def generate(texts: list[str]) -> list[str]:
        outputs = []
        for first in range(0, len(texts), 64):
            batch = tokenizer(texts[first : first + 64], padding=True, return_tensors="pt")
            ids = model.generate(**batch, max_new_tokens=batch["input_ids"].shape[1] + 8)
            outputs += tokenizer.batch_decode(ids, skip_special_tokens=True)
        return outputs

    scores = iterdec.wrap(generate).evaluate(
        "addition", scheme=scheme, test_sets="up-to-10-digits", limit=TESTED, max_steps=12
    )
    [result] = scores.tests.values()
    steps = result.single_steps
    print(
        f"  {result.correct} of {result.examples} sums, {steps.correct} of {steps.examples} steps"
    )
    for failure in result.failures[:1]:
        print(f"  {failure.source}: {failure.first_wrong_step}")


if __name__ == "__main__":
    updates = int(sys.argv[1]) if sys.argv[1:] else 100
    for scheme in "column", "direct":
        began = time.perf_counter()
        model = fine_tuned(exported(scheme), updates)
        print(f"{scheme}: {updates} updates in {time.perf_counter() - began:.0f} s")
        score(model, scheme)
