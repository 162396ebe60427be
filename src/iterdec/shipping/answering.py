"""Answers from an ONNX file, without torch."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from iterdec.core.errors import InputError
from iterdec.core.steps import Tokens, is_tag, normalised
from iterdec.core.trace import Trace, TraceStep
from iterdec.files.text import open_binary
from iterdec.loop.threads import Check, check_threads, in_threads
from iterdec.shipping.metadata import FORMAT, Metadata

NEEDS_EXTRA = "ONNX needs the onnx extra; run pip install 'iterdec[onnx]'"


class OnnxModel:
    def __init__(self, content: bytes | Path, threads: int = 1) -> None:
        check_threads(threads)
        if isinstance(content, Path):
            with open_binary(content) as file:
                content = file.read()
        try:
            import onnxruntime
        except ImportError:
            raise InputError(NEEDS_EXTRA) from None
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
        if entries.get("iterdec_format", FORMAT) != FORMAT:
            raise InputError("written by a newer iterdec; upgrade this one")
        try:
            self.metadata, self._threads = Metadata.read(entries), threads
        except (KeyError, TypeError, ValueError):
            raise InputError("not a model that `iterdec onnx` wrote") from None

    def traces(self, sources: Iterable[Tokens]) -> Iterator[Trace]:
        """The file tells neither its steps nor why it gave up, so each trace is as if of one."""
        return in_threads(self._traces, sources, len, self._threads)

    def _traces(self, sources: Iterable[Tokens], check: Check) -> Iterator[Trace]:
        for source in sources:
            check()
            yield self._trace(source)

    def _trace(self, source: Tokens) -> Trace:
        if not source:
            return Trace(source, (), (), "empty")
        metadata, unseen = self.metadata, dict[str, int]()
        vocabulary, drops = metadata.vocabulary, metadata.drops_unseen_tags
        kept = [one for one in source if not (drops and is_tag(one)) or one in vocabulary]
        inputs = {"source": np.array(vocabulary.encode(kept, unseen), np.int64)}
        ids, halted, score = self._session.run(None, inputs)
        answer = normalised(
            vocabulary.decode(ids.tolist(), unseen), metadata.layout.notation.answer
        )
        step = TraceStep(source, answer, float(score))
        return Trace(source, (step,), answer, "halted" if halted else "did_not_halt")
