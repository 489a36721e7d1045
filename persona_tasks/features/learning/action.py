"""What all of learning's actions share."""

import anyio

from persona_tasks.features.learning.contract.codes import LEARNING_CODES
from persona_tasks.features.learning.learner import Learner
from persona_tasks.system import jobs
from persona_tasks.tasks.action import Actions

_CATCH_UP_SECONDS = 3


def learning_actions() -> Actions:
    """They fail with learning's own codes, and know of the tasks that have just ended."""
    return Actions(codes=LEARNING_CODES, before=_read_ended_tasks)


async def _read_ended_tasks(learner: Learner) -> None:
    with jobs.attempt("reading the ended tasks"), anyio.move_on_after(_CATCH_UP_SECONDS):
        await learner.catch_up()
