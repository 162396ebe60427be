"""`wrap`: any text-to-text function in the loop. It needs no torch."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from operator import eq
from pathlib import Path
from typing import Any, get_args

from iterdec.core.errors import InputError, unknown_name
from iterdec.core.notation import Notation, listed
from iterdec.core.plugins import names_code
from iterdec.core.settings import Settings
from iterdec.core.steps import Example, FeedbackRule, Rule, Scheme, Unit, without_end
from iterdec.core.task import Task
from iterdec.core.trace import Trace
from iterdec.evaluation.diagnosis import gold_steps
from iterdec.evaluation.evaluate import Result, Subject, evaluate
from iterdec.files.memory import Rows, is_rows, listed_examples, listed_sources
from iterdec.files.pairs import Layout, read_examples
from iterdec.loop.function import Function, FunctionStepModel
from iterdec.loop.options import Options
from iterdec.loop.predictor import Predictor
from iterdec.tasks import built_in, find_task
from iterdec.tasks.files import file_schemes
from iterdec.tasks.python import feedback_rule
from iterdec.tasks.splits import Tests, choose_tests, first_of_each, named_tests


@dataclass(frozen=True)
class Scores:
    """Results by test set, as in an `Evaluation`."""

    tests: dict[str, Result]


class Wrapped:
    """A function in the loop. Its methods take the options `max_steps` and `max_length`."""

    def __init__(self, function: Function, feedback: FeedbackRule, unit: Unit) -> None:
        model = FunctionStepModel(function, unit)
        self._predictor = Predictor(model, feedback, Notation(unit, unit))
        self._layout = Layout(unit, feedback=feedback)

    def predict(self, sources: Iterable[str] | Rows, **options: Any) -> list[str]:
        """One answer for each source; empty if the source is, or if the function did not halt."""
        tokens = [*listed_sources(sources, self._layout)]
        traces = self._predictor.trace(tokens, Options.from_keywords(options))
        return [self._layout.notation.spell_answer(trace.answer) for trace in traces]

    def trace(self, source: str, **options: Any) -> Trace:
        """The steps that the function takes on one source, and how they end."""
        tokens = self._layout.notation.read_source(source)
        return next(self._predictor.trace([tokens], Options.from_keywords(options)))

    def evaluate(
        self,
        test: str | os.PathLike[str] | Task | Rows,
        *,
        scheme: str | None = None,
        data: str | os.PathLike[str] | None = None,
        test_sets: Iterable[str] = (),
        limit: int | None = None,
        **options: Any,
    ) -> Scores:
        """Score the function on a file, on rows, or on a task's test sets, as `Run.evaluate` does.

        Traces give gold steps, and so does a task: by its `scheme`, or else by the first that has
        this feedback rule. With them, each failure names its first wrong step.
        """
        checked, names = Options.from_keywords(options), listed(test_sets)
        if task := _task_named(test):
            tests = named_tests(task, None if data is None else os.fspath(data), names)
            sample = next(chain.from_iterable(tests.values()))
            fitting = (one for one in task.schemes.values() if self._fits(one, sample))
            gold = task.scheme(scheme) if scheme else next(fitting, None)
        elif scheme or data:
            raise InputError("a scheme and data belong to a task; omit them for a file or rows")
        else:
            gold = file_schemes(self._predictor.feedback)["steps"]
            tests = choose_tests(self._read(test), names)
        subject = Subject(self._predictor, gold, vocabulary=None, trained_on=())
        return Scores(evaluate(subject, first_of_each(tests, limit), checked))

    def _fits(self, scheme: Scheme, example: Example) -> bool:
        """Whether our feedback rule would lead through the scheme's steps."""
        outputs = [without_end(step.output) for step in gold_steps(scheme, example)]
        ours = Scheme(feedback=self._predictor.feedback, outputs=lambda _: outputs)
        inputs = ([step.input for step in gold_steps(one, example)] for one in (ours, scheme))
        return bool(outputs) and eq(*inputs)

    def _read(self, test: object) -> Tests:
        if is_rows(test):
            return {"test": listed_examples(test, self._layout)}
        if not isinstance(test, str | os.PathLike):
            raise InputError("expected a task, a path, or a list or a data frame of examples")
        return {"test": read_examples(Path(test), self._layout)}


def wrap(
    function: Function, feedback: Rule | FeedbackRule = "rewrite", tokens: Unit = "words"
) -> Wrapped:
    """Put a function from a list of texts to a list of texts in the loop.

    It is given step inputs, and returns their outputs. A last output ends in `[END]`, as in the
    file that `iterdec export --as steps` writes. `feedback` and `tokens` are as in `make_task`.
    """
    if not callable(function):
        raise InputError("expected a function from a list of texts to a list of texts")
    if tokens not in get_args(Unit):
        raise unknown_name("kind of tokens", tokens, get_args(Unit))
    return Wrapped(function, feedback_rule(feedback, tokens), tokens)


def _task_named(test: object) -> Task | None:
    if isinstance(test, str) and names_code(test):
        return find_task(test, Settings())
    return built_in(test) if isinstance(test, str) else test if isinstance(test, Task) else None
