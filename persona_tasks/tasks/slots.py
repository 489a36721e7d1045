"""The queue: at most `max_running` tasks hold a slot, and the rest wait in order."""

import functools
from collections.abc import Callable


class Slots:
    def __init__(self, max_running: int, max_queued: int, is_held: Callable[[str], object]) -> None:
        """`is_held` tells of a worker's name whether its tasks must let the others pass."""
        self._is_held = is_held
        self._max_running = max_running
        self._max_queued = max_queued
        self._holders: set[str] = set()
        self._waiting: dict[str, tuple[str, Callable[[], None]]] = {}  # each with its worker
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

    def request(self, task_id: str, worker: str, granted: Callable[[], None]) -> None:
        self._aside.discard(task_id)
        self._waiting[task_id] = (worker, granted)
        self.grant()

    def occupy(self, task_id: str) -> None:
        """Count a run that is already going, even beyond the limit."""
        self._waiting.pop(task_id, None)
        self._holders.add(task_id)

    def release(self, task_id: str) -> None:
        self._waiting.pop(task_id, None)
        self._holders.discard(task_id)
        self._aside.discard(task_id)
        self.grant()

    def hand_back(self, task_id: str, worker: str, granted: Callable[[], None]) -> None:
        """Put a task that this daemon cannot start first in the queue again, and pause."""
        self.pause()
        self._holders.discard(task_id)
        self._waiting = {task_id: (worker, granted)} | self._waiting

    def pause(self) -> None:
        self._is_paused = True

    def resume(self) -> None:
        self._is_paused = False
        self.grant()

    def grant(self) -> None:
        is_held = functools.cache(self._is_held)
        for task_id, (worker, granted) in list(self._waiting.items()):
            if len(self._holders) >= self._max_running or self._is_paused:
                return
            if not is_held(worker):
                del self._waiting[task_id]
                self._holders.add(task_id)
                granted()
