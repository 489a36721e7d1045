"""What an archived event says, within a bound on memory."""

import contextlib
import threading

from persona_tasks.archive.layout import CHUNK_BYTES
from persona_tasks.archive.reader import Document, Reader
from persona_tasks.contract.limits import MIB
from persona_tasks.contract.terms import Channel
from persona_tasks.events.interpret import Interpreter
from persona_tasks.events.steps import Role, Step

# Parsed JSON can take 20 times its size in memory, and the daemon serves other tasks too.
_MAX_INTERPRETED_BYTES = 8 * MIB
_large_events = threading.Lock()


def steps_of(reader: Reader, event: Document, interpreter: Interpreter) -> list[Step]:
    size = event.entry.size
    role = Role.STDERR if event.entry.channel is Channel.STDERR else Role.OUTPUT
    if size > _MAX_INTERPRETED_BYTES:
        return [Step(role, reader.read(event, 0, CHUNK_BYTES).decode(errors="replace"))]
    if role is Role.STDERR:
        return [Step(role, reader.read(event).decode(errors="replace"))]
    with _large_events if size > MIB else contextlib.nullcontext():
        return interpreter.steps(reader.read(event))
