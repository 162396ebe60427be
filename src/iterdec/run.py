"""A trained model, as users hold it."""

from collections.abc import Iterable
from pathlib import Path
from typing import Unpack

from iterdec.decoding.options import DecodingOptions, limits_and_search
from iterdec.decoding.trace import Trace
from iterdec.errors import InputError
from iterdec.evaluation.evaluate import Evaluation, evaluate
from iterdec.runs.opened import AnyPath, OpenedRun
from iterdec.settings import Settings
from iterdec.steps import Tokens, spell, tokenise


class Run:
    """A trained model. Get one from `train` or `load`.

    Every method that decodes takes the options `max_steps`, `max_length`, `beam`,
    `length_penalty` and `across_steps`, like the flags of those names.
    """

    def __init__(self, opened: OpenedRun) -> None:
        self._opened = opened

    def __repr__(self) -> str:
        return f"<Run of {self._opened.manifest.task} in {self.path}>"

    @property
    def path(self) -> Path:
        return self._opened.folder.path

    @property
    def settings(self) -> Settings:
        """What it was trained with, as attributes named like the flags."""
        return self._opened.settings

    def predict(self, sources: Iterable[str], **options: Unpack[DecodingOptions]) -> list[str]:
        """One answer for each source; empty if the source is, or if the model did not halt."""
        found = self._opened.decode(self._tokenised(sources), 1, options)
        return [spell(traces[0].answer, self.settings.tokens) for traces in found]

    def trace(self, source: str, **options: Unpack[DecodingOptions]) -> Trace:
        """The steps that the model takes on one source, their scores, and how they end."""
        [traces] = self._opened.decode([tokenise(source, self.settings.tokens)], 1, options)
        return traces[0]

    def nbest(
        self, sources: Iterable[str], count: int = 1, **options: Unpack[DecodingOptions]
    ) -> list[list[Trace]]:
        """For each source, from 1 to `count` traces with different answers, best first."""
        return list(self._opened.decode(self._tokenised(sources), count, options))

    def evaluate(
        self,
        test: AnyPath | None = None,
        *,
        data: AnyPath | None = None,
        test_sets: Iterable[str] = (),
        limit: int | None = None,
        source_column: str | None = None,
        target_column: str | None = None,
        **options: Unpack[DecodingOptions],
    ) -> Evaluation:
        """Score the model on the file `test`, or else on its task's test sets.

        A built-in task's come from `data`: "generated", "official", or a folder of the official
        files. `test_sets` names some to score, and may name the task's harder ones, which are
        otherwise left out. `limit` keeps only the first examples of each set.
        """
        limits, search = limits_and_search(options)
        names = [test_sets] if isinstance(test_sets, str) else list(test_sets)
        name, tests = self._opened.tests(test, data, limit, source_column, target_column, names)
        return evaluate(self._opened, name, tests, limit, limits, search)

    def _tokenised(self, sources: Iterable[str]) -> list[Tokens]:
        if isinstance(sources, str):
            raise InputError("expected a list of sources, not one string; put it in brackets")
        tokens = []
        for index, source in enumerate(sources):
            try:
                tokens.append(tokenise(source, self.settings.tokens))
            except InputError as error:
                raise InputError(f"source {index}: {error}") from None
        return tokens
