"""Starts an agent the way a task would, in a throwaway home, and gives it no prompt."""

import tempfile
import time
from pathlib import Path

import anyio

from persona_tasks.capture.formats.interpret import Interpreter
from persona_tasks.capture.formats.steps import StepRole
from persona_tasks.contract import ids
from persona_tasks.contract.errors import TaskError
from persona_tasks.contract.records import Receipt
from persona_tasks.contract.terms import Channel, Origin, Provenance, Status
from persona_tasks.drafts import drafting
from persona_tasks.home import Home
from persona_tasks.runner.control import Runners
from persona_tasks.runner.starting import Starter
from persona_tasks.runner.worker import Worker
from persona_tasks.settings import Settings

_LAST_WORDS_CHARS = 200


def handshake_problem(worker: Worker, settings: Settings, users_home: Home) -> str | None:
    task_id = ids.mint("task")
    receipt = Receipt(
        task_id=task_id,
        session_id="",
        request_key="",
        request_digest="",
        created_at=ids.now(),
        origin=Origin.COMMAND_LINE,
        provenance=Provenance.NONE,
        title="",
        worker="",
    )
    with drafting(Path(tempfile.gettempdir())) as folder:
        home = Home(folder)
        home.create()
        runners, starter = Runners(home), Starter(home, settings_home=users_home)
        try:
            prepared = starter.prepare(receipt, worker)
            starter.start(prepared, "", settings.spool_bytes, settings.secrets(users_home))
            while (evidence := runners.probe(task_id)).alive:
                time.sleep(0.05)
            said = _last_words(runners, task_id)
        except TaskError as error:
            return error.message
        finally:
            runners.end_runners([task_id])
            runners.discard(task_id)
    ending = evidence.ending
    if ending and ending.status is Status.COMPLETED:
        return None
    problem = (ending and ending.message) or "Its runner died. Install persona-tasks again."
    return f"It said: {said[:_LAST_WORDS_CHARS]!r}. {problem}" if said else problem


def _last_words(runners: Runners, task_id: str) -> str:
    """The agent's error reply, or else the end of its standard error."""
    events, interpreter = anyio.run(runners.events, task_id, None), Interpreter()
    said = [
        event.line.decode(errors="replace") for event in events if event.channel is Channel.STDERR
    ]
    for event in events:
        said += [step.text for step in interpreter.steps(event.line) if step.role is StepRole.ERROR]
    return said[-1] if said else ""
