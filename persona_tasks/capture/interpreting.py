"""What an archived event says, within a bound on memory."""

import contextlib
import threading
from collections.abc import Callable
from functools import partial
from itertools import islice

from persona_tasks.archive.pack.layout import CHUNK_BYTES
from persona_tasks.archive.pack.reader import Document, Reader
from persona_tasks.capture.formats.interpret import Interpreter
from persona_tasks.capture.formats.steps import Step, StepRole
from persona_tasks.contract.errors import TaskError
from persona_tasks.contract.limits import KIB, MIB
from persona_tasks.contract.terms import Channel

# Parsed JSON can take 20 times its size in memory, and the daemon serves other tasks too.
MAX_INTERPRETED_BYTES = 8 * MIB
_large_events = threading.Lock()


def interpreter_for(reader: Reader, *, is_replay: bool = False) -> Interpreter:
    """One that can start anywhere in the task: its first event tells whether it speaks ACP."""
    interpreter = Interpreter(is_replay=is_replay)
    with contextlib.suppress(TaskError):
        for first in islice(reader.events(), 1):
            interpreter.steps(reader.read(first, 0, 16 * KIB), first.entry.channel)
    return interpreter


def steps_of(reader: Reader, event: Document, interpreter: Interpreter) -> list[Step]:
    if event.entry.size <= MIB:
        return interpreter.steps(reader.read(event), event.entry.channel)
    read = partial(reader.read, event, 0)
    return steps_in(read, event.entry.size, event.entry.channel, interpreter)


def steps_in(
    read: Callable[[int], bytes], size: int, channel: Channel | None, interpreter: Interpreter
) -> list[Step]:
    """`read` gives as many of the event's first bytes as it is asked for."""
    if size > MAX_INTERPRETED_BYTES:
        role = StepRole.STDERR if channel is Channel.STDERR else StepRole.OUTPUT
        return [Step(role, read(CHUNK_BYTES).decode(errors="replace"))]
    with _large_events if size > MIB else contextlib.nullcontext():
        return interpreter.steps(read(size), channel)
