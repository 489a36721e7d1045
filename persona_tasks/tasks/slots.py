"""The queue: at most `max_running` tasks hold a slot, and the rest wait in order."""

from collections.abc import Callable


class Slots:
    def __init__(self, max_running: int, max_queued: int) -> None:
        self._max_running = max_running
        self._max_queued = max_queued
        self._holders: set[str] = set()
        self._waiting: dict[str, Callable[[], None]] = {}
        self._aside: set[str] = set()
        self._is_paused = True

    @property
    def is_full(self) -> bool:
        count = len(self._holders) + len(self._waiting) + len(self._aside)
        return count >= self._max_running + self._max_queued

    @property
    def has_free_slot(self) -> bool:
        return len(self._holders) < self._max_running and not (self._is_paused or self.is_full)

    def holds(self, task_id: str) -> bool:
        return task_id in self._holders

    def set_aside(self, task_id: str) -> None:
        """Count a task that may not ask for a slot yet."""
        self._aside.add(task_id)

    def is_aside(self, task_id: str) -> bool:
        return task_id in self._aside

    def request(self, task_id: str, granted: Callable[[], None]) -> None:
        self._aside.discard(task_id)
        self._waiting[task_id] = granted
        self._grant()

    def occupy(self, task_id: str) -> None:
        """Count a run that is already going, even beyond the limit."""
        self._waiting.pop(task_id, None)
        self._holders.add(task_id)

    def release(self, task_id: str) -> None:
        self._waiting.pop(task_id, None)
        self._holders.discard(task_id)
        self._aside.discard(task_id)
        self._grant()

    def hand_back(self, task_id: str, granted: Callable[[], None]) -> None:
        """Put a task that this daemon cannot start first in the queue again, and pause."""
        self.pause()
        self._holders.discard(task_id)
        self._waiting = {task_id: granted} | self._waiting

    def pause(self) -> None:
        self._is_paused = True

    def resume(self) -> None:
        self._is_paused = False
        self._grant()

    def _grant(self) -> None:
        while self._waiting and len(self._holders) < self._max_running and not self._is_paused:
            task_id = next(iter(self._waiting))
            self._holders.add(task_id)
            self._waiting.pop(task_id)()
