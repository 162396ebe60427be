"""What an ONNX file says of its text, so that a client needs nothing else."""

import json
from dataclasses import dataclass
from typing import Self

from iterdec.core.notation import listed
from iterdec.core.steps import Unit
from iterdec.core.version import __version__
from iterdec.core.vocabulary import RESERVED, Vocabulary
from iterdec.files.pairs import Layout

FORMAT = "1"
UNITS: dict[str, Unit] = {"words": "words", "characters": "characters"}


@dataclass(frozen=True)
class Metadata:
    vocabulary: Vocabulary
    layout: Layout
    drops_unseen_tags: bool

    def written(self) -> dict[str, str]:
        layout = self.layout
        # With a space in it, the name of a reserved id can be no token.
        words = [*(f"<reserved {id_}>" for id_ in range(RESERVED)), *self.vocabulary.words]
        return {
            "iterdec_format": FORMAT,
            "iterdec_version": __version__,
            "vocabulary": json.dumps(words),
            "normalisation": "NFC",
            "source_tokens": layout.notation.source,
            "answer_tokens": layout.notation.answer,
            "source_columns": json.dumps(listed(layout.source_column)),
            "feature_columns": json.dumps(listed(layout.feature_column)),
            "target_column": layout.target_column,
            "unseen_tags": "drop" if self.drops_unseen_tags else "keep",
        }

    @classmethod
    def read(cls, entries: dict[str, str]) -> Self:
        layout = Layout(
            unit=UNITS[entries["source_tokens"]],
            target_unit=UNITS[entries["answer_tokens"]],
            source_column=tuple(json.loads(entries["source_columns"])),
            feature_column=tuple(json.loads(entries["feature_columns"])) or None,
            target_column=entries["target_column"],
        )
        vocabulary = Vocabulary(json.loads(entries["vocabulary"])[RESERVED:])
        return cls(vocabulary, layout, entries["unseen_tags"] == "drop")
