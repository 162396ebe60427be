"""Answers from an ONNX file, without torch."""

from collections.abc import Iterable, Iterator
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

import numpy as np
from boltons.iterutils import chunked_iter

from iterdec.core.errors import InputError
from iterdec.core.steps import Tokens, normalised
from iterdec.core.trace import Trace, TraceStep
from iterdec.loop.threads import Check, check_threads, in_threads
from iterdec.shipping.metadata import FORMAT, FORMATS, Metadata

AT_A_TIME = 256


def from_extra(name: str) -> ModuleType:
    if not find_spec(name):
        raise InputError("ONNX needs the onnx extra; run pip install 'iterdec[onnx]'")
    try:
        return import_module(name)
    except ImportError as error:
        cause = str(error).strip() or "it may have been built for another NumPy"
        raise InputError(
            f"{name} is installed, but fails to load beside NumPy {np.__version__} ({cause}); "
            f"run pip install --upgrade {name}"
        ) from None


class OnnxModel:
    def __init__(self, content: bytes, threads: int = 1) -> None:
        check_threads(threads)
        onnxruntime = from_extra("onnxruntime")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # The operators are too small to share out.
        options.log_severity_level = 4
        # This stays on for the calling thread, so only the command line may open such a session.
        options.add_session_config_entry("session.set_denormal_as_zero", "1")
        try:
            self._session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
        except Exception:  # The runtime's errors share no narrower class.
            raise InputError("not an ONNX file, or a damaged one; write it again") from None
        entries = self._session.get_modelmeta().custom_metadata_map
        if entries.get("iterdec_format", FORMAT) not in FORMATS:
            raise InputError("written by a newer iterdec; upgrade this one")
        try:
            self.metadata, self._threads = Metadata.read(entries), threads
        except (KeyError, TypeError, ValueError):
            raise InputError("not a model that `iterdec onnx` wrote") from None

    def traces(self, sources: Iterable[Tokens]) -> Iterator[Trace]:
        """The file tells neither its steps nor why it gave up, so each trace is as if of one."""
        return in_threads(self._traces, sources, len, self._threads)

    def _traces(self, sources: Iterable[Tokens], check: Check) -> Iterator[Trace]:
        def trace(source: Tokens) -> Trace:
            check()
            return self._trace(source)

        # In turns with the caller's work, each would push the other out of the processor's cache.
        # Sources of one length use the same buffers, so they too go together.
        for together in chunked_iter(sources, AT_A_TIME):
            found = {one: trace(one) for one in sorted(dict.fromkeys(together), key=len)}
            yield from map(found.__getitem__, together)

    def _trace(self, source: Tokens) -> Trace:
        if not source:
            return Trace(source, (), (), "empty")
        metadata, unseen = self.metadata, dict[str, int]()
        if len(source) > metadata.longest_source:
            return Trace(source, (TraceStep(source, (), 0.0),), (), "truncated")
        inputs = {"source": np.array(metadata.encode(source, unseen), np.int64)}
        ids, halted, score = self._session.run(["answer", "halted", "score"], inputs)
        answer = normalised(
            metadata.vocabulary.decode(ids.tolist(), unseen), metadata.layout.notation.answer
        )
        step = TraceStep(source, answer, float(score))
        return Trace(source, (step,), answer, "halted" if halted else "did_not_halt")
