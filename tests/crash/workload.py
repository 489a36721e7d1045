"""Seeded work for a daemon: a few tasks at a time, each living through one story."""

import itertools
import time
from collections import deque

from tests.crash.journal import line, outcome_of

_AT_ONCE = 3  # one more than may run, so that some tasks queue
_LINES = 5
_FILE_BYTES = (300, 5_000, 70_000)  # within a sector, across sectors, across chunks
_STALL_SECONDS = 60
_NOT_YET = object()

# How the worker's script ends, and what is done with its task.
_SUCCEED, _FAIL, _HOLD = "exit 0", "exit 3", 'exec sleep "$HOLD"'
STORIES = (
    (_SUCCEED, "create watch snapshot retain finish snapshot retain"),
    (_SUCCEED, "create watch retain finish snapshot forget_task"),
    (_HOLD, "create watch snapshot watch forget_message"),
    (_HOLD, "create watch retain watch cancel finish"),
    (_FAIL, "create finish retain forget_excerpt"),
    (_SUCCEED, "create cancel finish"),
)


class Stuck(Exception):
    """No task is getting anywhere."""


class Workload:
    """A step that a kill interrupts is taken again, as a client would repeat its call."""

    def __init__(self, call, journal, random):
        self._call, self._journal, self._random = call, journal, random
        self._numbers = itertools.count()
        self._stories = []
        self._tasks = deque()
        self._progress_at = time.monotonic()

    @property
    def has_room(self):
        return len(self._tasks) < _AT_ONCE

    def add_task(self):
        """Every story comes once before any comes again."""
        self._stories = self._stories or self._random.sample(STORIES, len(STORIES))
        name, story = f"job{next(self._numbers)}", self._stories.pop()
        self._tasks.append(_Task(self._call, self._journal, self._random, name, *story))
        self._progress_at = time.monotonic()

    def step(self):
        self._tasks.rotate()
        task = self._tasks[0]
        if getattr(task, task.steps[0])() is _NOT_YET:
            if time.monotonic() - self._progress_at > _STALL_SECONDS:
                raise Stuck(f"{task.name} never gets past {task.steps[0]}")
            time.sleep(0.01)
            return
        self._progress_at = time.monotonic()
        task.steps.popleft()
        if not task.steps:
            self._tasks.popleft()

    def finish(self):
        while self._tasks:
            self.step()


class _Task:
    def __init__(self, call, journal, random, name, last_line, steps):
        self.name, self.steps = name, deque(steps.split())
        self._call, self._journal = call, journal
        self._secret = f"secret{random.getrandbits(96):024x}"
        self._source = {"sourceSessionId": "chat", "sourceEventId": name}
        self._task = self._record_id = None
        self._seq = self._retained = 0
        output = [f"{number} {self._secret}" for number in range(_LINES)]
        script = [
            f"echo '{line('ran', name, {})}' >> \"$JOURNAL\"",
            f'echo {self._secret} > "$HOME/note"; echo {self._secret} > "$TMPDIR/note"',
            f"echo {self._secret} > {self._secret}.bin",
            f"head -c {random.choice(_FILE_BYTES)} /dev/urandom >> {self._secret}.bin",
            *(f'echo {text}; [ "$PAUSE" = 0 ] || sleep "$PAUSE"' for text in output),
            last_line,
        ]
        self._request = {"prompt": "\n".join(script) + "\n", "title": self._secret}
        self._caller = {"sessionId": "chat", "callId": name, "sourceRefs": [self._source]}
        self._output = output

    def create(self):
        facts = {"request": self._request, "caller": self._caller, "output": self._output}
        self._note("asking", facts | {"secret": self._secret})
        card = self._call("persona_task.create", self._request, self._caller)
        self._task = {"taskId": card["taskId"]}
        self._prompt_id = card["capture"]["promptDocumentId"]
        self._note("receipt", {"task_id": card["taskId"]})

    def watch(self):
        """Read back the next events, unless there will be no more."""
        is_over = self._seq >= _LINES or self._final_card()
        page = self._call("tasks.events", self._task | {"afterSeq": self._seq})
        if not page["items"]:
            return None if is_over else _NOT_YET
        self._note("events", _hashes(page["items"]))
        self._seq = page["afterSeq"]
        return None

    def snapshot(self):
        if self._seq:  # else a kill kept the worker from making its file
            stored = self._call("tasks.archiveFile", self._task | {"path": f"{self._secret}.bin"})
            self._note("snapshot", _hashes([stored["document"]]))

    def retain(self):
        prompt = self._request["prompt"]
        start, size = prompt.index(self._secret) - self._retained, 60
        span = {"documentId": self._prompt_id, "offset": start, "maxChars": size}
        self._record_id = self._call("persona_task.retain", self._task | span)["recordId"]
        self._note("retained", {self._record_id: prompt[start : start + size]})
        self._retained += 1

    def cancel(self):
        self._call("tasks.cancel", self._task)

    def finish(self):
        if not (card := self._final_card()):
            return _NOT_YET
        self._note("ended", {"outcome": outcome_of(card)})
        self._note("sealed", _hashes(self._call("tasks.get", self._task)["documents"]))
        return None

    def forget_task(self):
        self._forget({"taskIds": [self._task["taskId"]]})

    def forget_message(self):
        self._forget({"sourceRefs": [self._source]})

    def forget_excerpt(self):
        self._forget({"recordIds": [self._record_id]})

    def _forget(self, targets):
        self._note("forgetting", {"forget_was_sent": True})
        receipt = self._call("forget.commit", targets)
        self._note("forgot", {"is_forgotten": True, "is_erased": receipt["localCleanupComplete"]})

    def _final_card(self):
        waited = self._call("tasks.wait", {"taskIds": [self._task["taskId"]], "waitSeconds": 0})
        return next(iter(waited["items"]), None)

    def _note(self, kind, facts):
        self._journal.write(kind, self.name, facts)


def _hashes(documents):
    return {document["documentId"]: document["sha256"] for document in documents}
