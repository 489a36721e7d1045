"""Puts an ACP agent's question to whoever follows the task."""

from typing import Any

from persona_tasks.capture.formats.steps import text_of, well_formed
from persona_tasks.contract import ids
from persona_tasks.contract.activity import MOST_QUESTION_CHARS, Question
from persona_tasks.runner.drivers.acp.forms import Form
from persona_tasks.runner.drivers.acp.permissions import Permissions
from persona_tasks.runner.run import Run
from persona_tasks.system.redaction import Redactor

METHOD = "elicitation/create"

_DECLINED = {"action": "decline"}


async def answer(run: Run, permissions: Permissions, request: dict[str, Any]) -> dict[str, Any]:
    """The SDK cancels this when the agent withdraws the question."""
    form, message = Form(request.get("requestedSchema")), text_of(request.get("message"))
    if request.get("mode", "form") != "form":
        return _DECLINED
    if not form.fields:  # it asks only for consent, which a persona may not give
        is_allowed = await permissions.decide({"title": message}, can_allow=True)
        return {"action": "accept", "content": {}} if is_allowed else _DECLINED
    whole = well_formed(Redactor(run.spec.secrets).text("\n".join([message, *form.lines()])))

    def pose() -> Question:
        run.spool.notice("question", f"The worker asks: {whole}")
        text = (
            whole if len(whole) <= MOST_QUESTION_CHARS else whole[: MOST_QUESTION_CHARS - 1] + "…"
        )
        seconds = run.spec.worker.approval_timeout_seconds
        return Question(ids.mint("question"), text, ids.now() + int(seconds * 1000))

    text = await run.inbox.ask(pose, lambda text: form.filled(text) is not None)
    if text is None:
        run.spool.notice("question", "The question got no answer that fits it, and was declined.")
        return _DECLINED
    return {"action": "accept", "content": form.filled(text)}
