"""A machine that sleeps: its wall clock goes on, and its monotonic clock does not."""

import os

_SITE = """
import pathlib, time
real, slept = time.time_ns, pathlib.Path(__file__).with_name("slept")
time.time_ns = lambda: real() + int(slept.read_text()) * 10**9
"""


class Clock:
    """It holds for the daemons and runners that start after it is made."""

    def __init__(self, folder, monkeypatch):
        folder.mkdir()
        self._slept = folder / "slept"
        self._slept.write_text("0")
        (folder / "sitecustomize.py").write_text(_SITE)
        monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)

    def wake_after(self, seconds):
        draft = self._slept.with_suffix(".draft")
        draft.write_text(str(int(self._slept.read_text()) + seconds))
        draft.rename(self._slept)
