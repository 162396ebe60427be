import errno
import io
import sys
import threading

import pytest

from iterdec.core import terminal


class Watched(io.StringIO):
    def __init__(self):
        super().__init__()
        self.written = threading.Event()

    def write(self, text):
        super().write(text)
        if "50%" in text:
            self.written.set()


def test_a_long_stage_writes_lines_to_a_piped_log_and_a_short_one_none(monkeypatch):
    monkeypatch.setattr(sys, "stderr", log := Watched())
    console = terminal.console(stderr=True)
    with terminal.progress(console, "reading", first=600):
        pass
    assert log.getvalue() == ""
    monkeypatch.setattr(terminal, "LINE_SECONDS", 0.01)
    with terminal.progress(console, "making the steps", total=4, first=0) as show:
        show(advance=2)
        assert log.written.wait(60)
    assert "... making the steps (50% after" in log.getvalue()


@pytest.mark.parametrize("number", [errno.EPIPE, errno.ENOSPC, errno.EIO])
def test_a_log_that_cannot_be_written_stops_nothing(monkeypatch, number):
    tried = []

    class Broken(io.StringIO):
        def write(self, text):
            tried.append(text)
            raise OSError(number, "failed")

    monkeypatch.setattr(sys, "stderr", Broken())
    terminal.console(stderr=True).print("update 1")
    assert tried == ["update 1\n"]
