"""A trained model, as users hold it."""

from collections.abc import Iterable
from pathlib import Path
from typing import Unpack

from iterdec.decoding.loop import CHUNK_EXAMPLES
from iterdec.decoding.options import DecodingOptions, limits_and_search
from iterdec.decoding.trace import Trace
from iterdec.devices import using_threads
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
        tokens = self._tokenised(sources)
        return [
            spell(traces[0].answer, self.settings.tokens)
            for first in range(0, len(tokens), CHUNK_EXAMPLES)
            for traces in self._decode(tokens[first : first + CHUNK_EXAMPLES], 1, options)
        ]

    def trace(self, source: str, **options: Unpack[DecodingOptions]) -> Trace:
        """The steps that the model takes on one source, their scores, and how they end."""
        return self._decode([tokenise(source, self.settings.tokens)], 1, options)[0][0]

    def nbest(
        self, sources: Iterable[str], count: int = 1, **options: Unpack[DecodingOptions]
    ) -> list[list[Trace]]:
        """For each source, from 1 to `count` traces with different answers, best first."""
        return self._decode(self._tokenised(sources), count, options)

    def evaluate(
        self,
        test: AnyPath | None = None,
        *,
        data: AnyPath | None = None,
        limit: int | None = None,
        source_column: str | None = None,
        target_column: str | None = None,
        **options: Unpack[DecodingOptions],
    ) -> Evaluation:
        """Score the model on the file `test`, or else on its task's test sets.

        A built-in task's come from `data`: "generated", "official", or a folder of the official
        files. `limit` keeps only the first examples of each set.
        """
        limits, search = limits_and_search(options)
        name, tests = self._opened.tests(test, data, limit, source_column, target_column)
        return evaluate(self._opened, name, tests, limit, limits, search)

    def _decode(
        self, sources: list[Tokens], count: int, options: DecodingOptions
    ) -> list[list[Trace]]:
        limits, search = limits_and_search(options)
        with using_threads(self._opened.threads):
            return self._opened.predictor.nbest(sources, limits, search, count)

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
