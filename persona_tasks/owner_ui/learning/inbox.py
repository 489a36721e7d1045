"""All that waits for the owner's decision."""

from msgspec import structs
from starlette.responses import Response

from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.learning.replies import ChangeRow
from persona_tasks.contract.learning.requests import Wording
from persona_tasks.contract.learning.terms import Belief, Lifecycle, Operation
from persona_tasks.contract.wire import Json, to_json
from persona_tasks.learning import claims
from persona_tasks.owner_ui.forgetting import preview_address
from persona_tasks.owner_ui.visit import Visit, see

_LISTED = 20
_OUTCOMES: dict[Operation, Json] = {
    Operation.REFUTE: {"belief": Belief.REFUTED},
    Operation.RETIRE: {"lifecycle": Lifecycle.ARCHIVED},
    Operation.WITHDRAW: {"lifecycle": Lifecycle.WITHDRAWN},
    Operation.RESTORE: {"lifecycle": Lifecycle.CURRENT},
}


async def inbox_page(
    visit: Visit, error: TaskError | None = None, typed: dict[str, str] | None = None
) -> Response:
    settings = visit.context.settings.learning
    inbox = await visit.call("lessons.inbox", limit=_LISTED, cursor=visit.cursor)
    return await visit.form_page(
        "learning/inbox.html",
        error,
        inbox=inbox,
        typed=typed or {},
        differences=[_before_and_after(change) for change in inbox.changes],
        previews=[preview_address(request.targets) for request in inbox.forget_requests],
        can_distil=settings.enabled and settings.distiller,
        accepted=visit.number("accepted"),
        rejected=visit.number("rejected"),
        is_distilled="distilled" in visit.query,
    )


async def act(visit: Visit) -> Response:
    form = await visit.form()
    try:
        if "distil" in form:
            started = await visit.call("lessons.distill", mode=form["distil"])
            return see(f"/tasks/{started.task_id}" if started.task_id else "/inbox?distilled")
        if "dismiss" in form:
            await visit.call("forget.dismiss", requestId=form["dismiss"])
            return see("/inbox")
        if "keep" in form:
            await visit.call("candidates.keep", candidateId=form["keep"])
            return see("/inbox")
        return await _decide(visit, form)
    except TaskError as error:
        return await inbox_page(visit, error, form)


async def _decide(visit: Visit, form: dict[str, str]) -> Response:
    """A ticked box names its proposal or change, and holds the lesson and the version shown."""
    ticked = [name for name in form if name.startswith(("lesson-", "change-"))]
    if not ticked or ("accept" in form) == ("reject" in form):
        raise TaskError(Code.INVALID, "Tick at least one, then accept or reject.")
    verb = "accept" if "accept" in form else "reject"
    await visit.call(
        f"lessons.{verb}",
        lessonIds=[name for name in ticked if name.startswith("lesson-")],
        changeIds=[name for name in ticked if name.startswith("change-")],
        expectedVersions=dict(form[name].partition(":")[::2] for name in ticked),
        reason=form.get("reason", ""),
    )
    return see(f"/inbox?{verb}ed={len(ticked)}")


def _before_and_after(change: ChangeRow) -> tuple[Json, Json]:
    before, asked = to_json(change.lesson), to_json(change.revision)
    after = {name: asked.get(name) for name in Wording.__struct_encode_fields__}
    after = {name: value for name, value in after.items() if value is not None}
    if change.revision.scope:
        after["scopeId"] = change.scope_id
    lesson = change.lesson
    claim = {name: after[name] for name in claims.FIELDS & after.keys()}
    edited = structs.replace(lesson, kind=change.revision.kind or lesson.kind, **claim)
    after["belief"] = claims.belief_after_edit(lesson, edited)
    after |= _OUTCOMES.get(change.revision.op, {})
    return before, {name: value for name, value in after.items() if before.get(name) != value}
