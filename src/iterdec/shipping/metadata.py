"""What an ONNX file says of its text, so that a client needs nothing else."""

import json
from dataclasses import dataclass, fields
from typing import Self

from iterdec.core.notation import listed
from iterdec.core.steps import MAX_TOKENS, Tokens, Unit, is_tag
from iterdec.core.version import __version__
from iterdec.core.vocabulary import RESERVED, Vocabulary
from iterdec.files.pairs import Layout
from iterdec.loop.known import Table

FORMAT = "2"
FORMATS = ("1", FORMAT)
UNITS: dict[str, Unit] = {"words": "words", "characters": "characters"}


@dataclass(frozen=True)
class Metadata:
    vocabulary: Vocabulary
    layout: Layout
    unseen_tags: str
    """`drop`, `negate` or, in the first format, `keep`."""
    longest_source: int
    known: Table

    def encode(self, source: Tokens, unseen: dict[str, int]) -> list[int]:
        """The graph cannot tell that an id past the vocabulary is a tag, unless it is negative."""
        ids, size = self.vocabulary.encode(source, unseen), len(self.vocabulary)
        if self.unseen_tags == "keep":
            return ids
        pairs = zip(source, ids, strict=True)
        ids = [-id_ if id_ >= size and is_tag(token) else id_ for token, id_ in pairs]
        return [id_ for id_ in ids if id_ >= 0] if self.unseen_tags == "drop" else ids

    def written(self) -> dict[str, str]:
        layout = self.layout
        # With a space in it, the name of a reserved id can be no token.
        words = [*(f"<reserved {id_}>" for id_ in range(RESERVED)), *self.vocabulary.words]
        rows = {f"known_{name}": one for name, one in vars(self.known).items()}
        return {
            **{key: json.dumps(one, ensure_ascii=False) for key, one in rows.items() if one},
            "iterdec_format": FORMAT,
            "iterdec_version": __version__,
            "vocabulary": json.dumps(words),
            "normalisation": "NFC",
            "source_tokens": layout.notation.source,
            "answer_tokens": layout.notation.answer,
            "source_columns": json.dumps(listed(layout.source_column)),
            "feature_columns": json.dumps(listed(layout.feature_column)),
            "target_column": layout.target_column,
            "unseen_tags": self.unseen_tags,
            "longest_source": str(self.longest_source),
            "nested_tags": json.dumps(layout.notation.nested_tags),
            "decomposed": json.dumps(layout.decompose),
        }

    @classmethod
    def read(cls, entries: dict[str, str]) -> Self:
        layout = Layout(
            unit=UNITS[entries["source_tokens"]],
            target_unit=UNITS[entries["answer_tokens"]],
            source_column=tuple(json.loads(entries["source_columns"])),
            feature_column=tuple(json.loads(entries["feature_columns"])) or None,
            target_column=entries["target_column"],
            nested_tags=entries.get("nested_tags") == "true",
            decompose=entries.get("decomposed") == "true",
        )
        vocabulary = Vocabulary(json.loads(entries["vocabulary"])[RESERVED:])
        tags = entries["unseen_tags"]
        # In format 1, only the files that drop tags are too slow for longer sources.
        longest = int(entries.get("longest_source", 1024 if tags == "drop" else MAX_TOKENS))
        rows = (dict(json.loads(entries.get(f"known_{one.name}", "{}"))) for one in fields(Table))
        return cls(vocabulary, layout, tags, longest, Table(*rows))
