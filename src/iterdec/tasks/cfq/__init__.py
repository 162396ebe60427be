"""CFQ (Keysers et al., 2020): questions to SPARQL, in the three MCD splits."""

from functools import partial
from pathlib import Path

from iterdec.core.errors import InputError
from iterdec.core.steps import SEP, Example, Feedback, Reformatted, Scheme, direct
from iterdec.core.task import Archive, OfficialFiles, Release, Task
from iterdec.files.pairs import read_parallel
from iterdec.files.text import line_error
from iterdec.tasks.cfq import archive, orders
from iterdec.tasks.cfq.groups import restore
from iterdec.tasks.cfq.language import check, lines
from iterdec.tasks.cfq.parsing import parse

RELEASE = Release(
    name="cfq",
    url="https://storage.googleapis.com/cfq_dataset/",
    hashes={archive.NAME: "979d719271eae12611643b89151f639d94092800e7e71f2d23a754c43f3eb1ba"},
)

REWRITE, APPEND = (Reformatted(Feedback(rule), restore) for rule in ("rewrite", "all"))
SCHEMES = {
    "parse": Scheme(feedback=REWRITE, outputs=lambda one: parse(one) or orders.all_at_once(one)),
    "question-order": Scheme(feedback=APPEND, outputs=orders.question_order),
    "sorted-groups": Scheme(feedback=APPEND, outputs=orders.sorted_groups),
    "any-clause": Scheme(feedback=APPEND, outputs=orders.any_clause),
    "direct-grouped": Scheme(feedback=REWRITE, outputs=orders.all_at_once),
    "direct": direct(),
    "clause": Scheme(
        feedback=Feedback("all", separator=(SEP,)), outputs=lambda example: lines(example.answer)
    ),
}


def read(questions: Path, queries: Path) -> list[Example]:
    examples = read_parallel(questions, queries)
    for example in examples:
        try:
            check(example.answer)
        except InputError as error:
            raise line_error(queries, example.line, error) from None
    return examples


def _split(name: str) -> Task:
    return Task(
        name=f"cfq/{name}",
        summary="questions to SPARQL; tests on new combinations of the parts that training has",
        schemes=SCHEMES,
        paper={scheme: {"updates": 53_318} for scheme in SCHEMES},
        settings={"updates": 6000, "valid_every": 1500, "average": 300},
        official=OfficialFiles(
            RELEASE,
            train=archive.file_names(name, "train"),
            tests={"test": archive.file_names(name, "test")},
            read=read,
            archive=Archive(
                archive.NAME, partial(archive.find, name), partial(archive.convert, name)
            ),
        ),
    )


TASKS = tuple(map(_split, ("mcd1", "mcd2", "mcd3")))
