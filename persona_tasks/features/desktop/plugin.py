"""Shows the notices. They hold no task text, since a desktop keeps them out of forget's reach."""

import os
import shutil
import sys
from collections import deque

import anyio

from persona_tasks.archive.catalogue.database import Db
from persona_tasks.contract.wire import part_of
from persona_tasks.daemon.plugin import Core, Plugin
from persona_tasks.features.desktop.feature import SESSION, DesktopSettings
from persona_tasks.system import variables
from persona_tasks.system.jobs import Job

_TITLE = "persona-tasks"
_WORDS = {
    "approval": "{task} asks for your permission. Run: persona-tasks approvals",
    "question": "{task} has a question. Run: persona-tasks open",
}
_SCRIPT = (
    "on run argv",
    "display notification (item 2 of argv) with title (item 1 of argv)",
    "end run",
)
_PAUSE_SECONDS, _SHOW_SECONDS = 1, 10
_MOST_AT_ONCE = 3


class DesktopPlugin(Plugin):
    def __init__(self, core: Core) -> None:
        super().__init__(core)
        self._command = (
            _command() if part_of(core.settings, DesktopSettings).desktop_notices else []
        )
        self._due: deque[str] = deque(maxlen=_MOST_AT_ONCE)

    def jobs(self) -> list[Job]:
        return [Job("showing desktop notices", self._show, _PAUSE_SECONDS)] if self._command else []

    def on_news(self, db: Db, task_id: str, status: str, occasion: str) -> None:
        if words := _WORDS.get(occasion.partition("-")[0]):
            self._due.append(words.format(task=task_id[:13]))

    async def _show(self) -> None:
        """It fails where nobody is logged in to a desktop, which is no fault."""
        while self._due:
            command = [*self._command, _TITLE, self._due.popleft()]
            with anyio.move_on_after(_SHOW_SECONDS):
                await anyio.run_process(command, check=False, env=_environment())


def _command() -> list[str]:
    if sys.platform == "darwin":
        return ["/usr/bin/osascript", *(word for line in _SCRIPT for word in ("-e", line))]
    found = shutil.which("notify-send") if variables.own(SESSION) else None
    return [os.path.abspath(found)] if found else []


def _environment() -> dict[str, str]:
    return variables.own((*variables.BASIC, "HOME", *SESSION))


PLUGIN = DesktopPlugin
