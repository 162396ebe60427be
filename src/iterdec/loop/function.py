"""A user's function from texts to texts, as a `StepModel`."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from iterdec.core.errors import InputError
from iterdec.core.plugins import call
from iterdec.core.steps import END, Unit, composed, spell
from iterdec.core.trace import TraceStep
from iterdec.loop.options import Search
from iterdec.loop.step_model import Proposal, StepRequest

Function = Callable[[list[str]], Iterable[str]]


@dataclass(frozen=True)
class FunctionStepModel:
    """Texts are spelled as `export --as steps` writes them. Every score is 0."""

    function: Function
    unit: Unit

    def propose(self, requests: Sequence[StepRequest], search: Search) -> list[list[Proposal]]:
        if search.beam > 1:
            raise InputError("a wrapped function gives one output for each input; omit the beam")
        texts = call(self.function, [spell(one.input, self.unit) for one in requests])
        if isinstance(texts, str) or not isinstance(texts, Iterable):
            raise InputError(
                f"the function must return a list of texts, not {type(texts).__name__}"
            )
        if len(texts := list(texts)) != len(requests):
            raise InputError(
                f"the function must return one text for each of its {len(requests):,} inputs, "
                f"not {len(texts):,}"
            )
        return [[self._proposal(*pair)] for pair in zip(requests, texts, strict=True)]

    def _proposal(self, request: StepRequest, text: object) -> Proposal:
        if not isinstance(text, str):
            raise InputError(f"the function must return texts, not {type(text).__name__}")
        if ends := text.rstrip().endswith(END):
            text = text.rstrip().removesuffix(END).removesuffix(" ")
        tokens = tuple(map(composed, text.split()) if self.unit == "words" else composed(text))
        # A model that writes on past `END` has failed, like one that writes past the limit.
        complete = len(tokens) <= request.max_length and END not in tokens
        output = tokens[: request.max_length] + (END,) * (ends and complete)
        return Proposal(TraceStep(request.input, output, 0.0), complete, 0.0)
