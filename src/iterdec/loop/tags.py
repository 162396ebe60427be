"""Tags that training never had. A model cannot know what they ask for, however sure it is."""

from collections.abc import Container
from dataclasses import replace

from iterdec.core.errors import quoted
from iterdec.core.steps import Tokens, is_tag
from iterdec.core.tags import is_half
from iterdec.core.terminal import console, printable
from iterdec.core.trace import Trace


def unseen_tags(source: Tokens, vocabulary: Container[str]) -> Tokens:
    tags = tuple(one.lstrip() for one in source if is_tag(one) and one not in vocabulary)
    return tuple(one for one in tags if not is_half(one)) or tags


def about_tag(tag: str) -> str:
    return f"training never had the tag {quoted(tag)}, so an answer for it is only a guess"


class TagWatch:
    """Marks the traces of such sources, and names each tag once on standard error."""

    def __init__(self, vocabulary: Container[str]) -> None:
        self._vocabulary, self._named = vocabulary, set[str]()

    def marked(self, trace: Trace) -> Trace:
        for tag in (tags := unseen_tags(trace.source, self._vocabulary)):
            if tag not in self._named:
                self._named.add(tag)
                console(stderr=True).print(printable(f"note: {about_tag(tag)}"))
        return replace(trace, unseen_tags=tags) if tags else trace
