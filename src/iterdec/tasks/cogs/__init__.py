"""COGS (Kim and Linzen, 2020): sentences to logical forms."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from random import Random

from iterdec.core.errors import InputError, quoted
from iterdec.core.steps import Example, Feedback, Reformatted, Scheme, tokenise
from iterdec.core.task import OfficialFiles, Release, Task
from iterdec.files.text import read_records
from iterdec.tasks.cogs import peeling
from iterdec.tasks.cogs.forms import check, is_label, numbered, restore

FORM = "a sentence, its logical form and its case, with tabs between them"
FEWEST_USES = 32

RELEASE = Release(
    name="cogs",
    url="https://raw.githubusercontent.com/najoungkim/COGS/"
    "165a7b669eade971fa47bf568a2e51925360fed8/data/",
    hashes={
        "dev.tsv": "a1b43fa194defad85fe8e3bbcfbae2f6d10e56ee",
        "gen.tsv": "a54a3c9b5f46464daf9b10fc6df7133796f1f293",
        "test.tsv": "0a954e9bde5089a186241f5cbf627bb7b2faef7b",
        "train.tsv": "eb101d5755415c4eea7071fb37d32ed56e610ef8",
    },
)
FEEDBACK = Reformatted(Feedback(), restore, numbered)


def read(path: Path) -> list[Example]:
    return read_records(path, _parse, FORM)


def _parse(line: str) -> Example:
    fields = [tokenise(field) for field in line.strip().split("\t")]
    if len(fields) != 3 or not all(fields):
        raise InputError(f"expected {FORM}, found {quoted(line)}; correct or remove it")
    example = Example(fields[0], fields[1], case=" ".join(fields[2]))
    check(example)
    return example


def with_rare_words_repeated(examples: Sequence[Example], _: Random) -> list[Example]:
    """Copies that bring every word to about `FEWEST_USES`. Some verbs occur only once."""
    uses = Counter(word for example in examples for word in example.source)
    return [
        example
        for example in examples
        for _ in range(FEWEST_USES // min(uses[word] for word in example.source) - 1)
    ]


TASK = Task(
    name="cogs",
    summary="sentences to logical forms; tests on words in new roles, and on deeper nesting",
    schemes={
        "peel": Scheme(feedback=FEEDBACK, outputs=peeling.peel),
        "direct": Scheme(feedback=FEEDBACK, outputs=peeling.all_at_once),
    },
    official=OfficialFiles(
        RELEASE,
        train=("train.tsv",),
        # Holding out a part of the training file could take a word's only use.
        valid=("dev.tsv",),
        tests={"test": ("test.tsv",), "gen": ("gen.tsv",)},
        read=read,
    ),
    augment=with_rare_words_repeated,
    is_label=is_label,
    settings={"valid_every": 1000, "min_sources": 3, "redraw": 0.5},
)
