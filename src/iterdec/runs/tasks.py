"""A saved run's task, and the test sets that the run can be scored on."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from iterdec.core.errors import InputError
from iterdec.core.settings import IN_PYTHON
from iterdec.core.steps import Example, FeedbackRule, Scheme, Tokens
from iterdec.core.task import Task
from iterdec.files.memory import Rows, listed_examples
from iterdec.files.pairs import layout_of
from iterdec.files.spacing import Spacing
from iterdec.loop.predictor import Predictor
from iterdec.runs.folder import RunFolder
from iterdec.runs.records import Manifest
from iterdec.tasks import TaskLike, built_in, find_task
from iterdec.tasks.files import file_schemes
from iterdec.tasks.official import in_official_format, read_for
from iterdec.tasks.splits import Tests, choose_tests, describe_data, first_of_each, named_tests

OTHER_STEPS = {("0.1.0", "parse"), ("0.1.0", "peel")}
"""By the `version` and `scheme` in run.json, the runs that learned other steps under that name."""


@dataclass(frozen=True)
class Selection:
    """What to score on."""

    data: str | None = None
    """A built-in task's test sets: generated, official, or a folder of those files."""
    test: str | None = None
    """A file of pairs or traces to score on instead."""
    test_set: tuple[str, ...] = ()
    """Score only this set, which may be a harder one from `iterdec tasks`. May repeat."""
    source_column: tuple[str, ...] = ()
    """The test file's column of sources, if not as in training. May repeat."""
    feature_column: tuple[str, ...] = ()
    """The test file's column of features, if not as in training. May repeat."""
    target_column: str | None = None
    """The test file's column of answers, if not as in training."""
    limit: int | None = None
    """Score only the first examples of each set."""

    @property
    def columns(self) -> tuple[tuple[str, ...], tuple[str, ...], str | None]:
        return self.source_column, self.feature_column, self.target_column


@dataclass(frozen=True)
class Selected:
    data: str
    """Where the examples come from."""
    tests: Tests
    limit: int | None = None
    is_given: bool = False
    """Whether the user gave them apart from the training file, so that they may be looked up."""
    folds: Mapping[Tokens, Predictor] = field(default_factory=dict)
    """In a cross-validation, the model that trained without each source."""


class RunTask:
    """As much of its task as a run can have: code must be given again, and a file is not read."""

    def __init__(self, folder: RunFolder, manifest: Manifest, given: TaskLike | None) -> None:
        self._folder, self._manifest, self._settings = folder, manifest, manifest.settings
        self._task, self._is_file = self._find(given), manifest.task_kind == "file"
        self.feedback: FeedbackRule = (
            manifest.feedback or self._needed().scheme(self._settings.scheme).feedback
        )

    @property
    def scheme(self) -> Scheme | None:
        """What gives gold steps, for diagnosis. Without the task's code, only a file can."""
        if self._manifest.task_kind == "built-in" and (
            (self._manifest.version, self._settings.scheme) in OTHER_STEPS
        ):
            return None
        if self._task is not None:
            return self._task.scheme(self._settings.scheme)
        return file_schemes(self.feedback).get(str(self._settings.scheme))

    def official_examples(self, path: Path) -> list[Example]:
        """A file's examples, if it is like the task's official ones."""
        return in_official_format(self._task, path) if path.is_file() else []

    def select(self, wanted: Selection, rows: Rows | None = None) -> Selected:
        """`rows` take the place of the file `wanted.test`."""
        if wanted.test is not None and wanted.data is not None:
            raise InputError("--test and --data both name test examples; pass only one")
        if wanted.test is None and any(wanted.columns):
            raise InputError("the column flags are for a file; name one with --test, or omit them")
        name, tests = self._read(wanted, rows)
        chosen = choose_tests(tests, wanted.test_set)
        if self._asked_for_words:
            chosen = {key: [*map(_by_words, examples)] for key, examples in chosen.items()}
        is_inherited = self._manifest.origins.get("test") == "earlier run"
        is_given = wanted.test is not None or not (self._settings.test is None or is_inherited)
        return Selected(name, first_of_each(chosen, wanted.limit), wanted.limit, is_given)

    @property
    def _asked_for_words(self) -> bool:
        """Whether a user's file is split so by their choice. Older formats do not say."""
        origins, side = self._manifest.origins, "target_" * bool(self._settings.target_tokens)
        is_by_words = self._is_file and self._settings.notation.answer == "words"
        return is_by_words and (not origins or origins.get(f"{side}tokens") == "user")

    def _read(self, wanted: Selection, rows: Rows | None) -> tuple[str, Tests]:
        settings, data = self._settings, wanted.data
        if wanted.test is not None:
            layout = layout_of(settings).renamed(*wanted.columns)
            if not self._is_file:
                layout = replace(layout, feedback=self.feedback)
            if rows is not None:
                examples = listed_examples(rows, layout, spacing := Spacing())
                if layout.notation.answer == "words":
                    spacing.note_loss(wanted.test)
                    examples = spacing.as_written(examples) if self._is_file else examples
            else:
                path = Path(wanted.test)
                examples = read_for(self._task, settings.scheme, path, layout, self._is_file)
            return wanted.test, {"test": examples}
        if data is None and self._manifest.keeps_tests:
            name = settings.test or f"held out of {self._manifest.task}"
            if settings.start_from and name == IN_PYTHON:
                name = "held out of its old and new examples"
            return name, self._folder.read_tests()
        if data is None and settings.start_from:
            raise InputError(f"{self._folder.path}: trained on every row; name a file with --test")
        task = self._needed()
        if data is None and task.train is None:  # The files that it was trained beside.
            data = settings.data
        return describe_data(task, data), named_tests(task, data, wanted.test_set)

    def _find(self, given: TaskLike | None) -> Task | None:
        kind, name = self._manifest.task_kind, self._manifest.task
        if kind != "python":
            if given is not None:
                raise InputError(f"{self._folder.path}: needs no task's code; omit --task")
            return built_in(name) if kind == "built-in" else None
        task = None if given is None else find_task(given, self._settings)
        if task is not None and (task.kind, task.name) != (kind, name):
            raise InputError(f"{self._folder.path}: a run of {name}, not of {task.name}")
        return task

    def _needed(self) -> Task:
        if self._task is not None:
            return self._task
        if self._manifest.task_kind == "python":
            remedy = "needs its task's code; pass it with --task FILE.py:NAME"
        else:
            remedy = f"{self._manifest.task} is no built-in task; name a file with --test"
        raise InputError(f"{self._folder.path}: {remedy}")


def _by_words(example: Example) -> Example:
    return replace(example, answer=tuple(" ".join(example.answer).split()))
