"""Tags that training never had. A model cannot know what they ask for, however sure it is."""

from collections.abc import Container
from dataclasses import replace

from iterdec.core.errors import quoted
from iterdec.core.notes import note
from iterdec.core.steps import Tokens, is_tag
from iterdec.core.tags import is_half
from iterdec.core.trace import Trace


def note_unseen_tags(source: Tokens, vocabulary: Container[str]) -> Tokens:
    """Name the source's unseen tags to the user, and return them."""
    tags = tuple(one.lstrip() for one in source if is_tag(one) and one not in vocabulary)
    tags = tuple(one for one in tags if not is_half(one)) or tags
    for tag in tags:
        note(f"training never had the tag {quoted(tag)}, so an answer for it is only a guess")
    return tags


def marked(trace: Trace, vocabulary: Container[str]) -> Trace:
    tags = () if trace.known else note_unseen_tags(trace.source, vocabulary)
    return replace(trace, unseen_tags=tags) if tags else trace
