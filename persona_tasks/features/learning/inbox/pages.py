"""All that waits for the owner's decision."""

from urllib.parse import parse_qsl, quote, urlencode

from msgspec import structs
from starlette.responses import Response

from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.wire import Json, to_json
from persona_tasks.features.learning.contract.replies import ChangeRow
from persona_tasks.features.learning.contract.requests import Wording
from persona_tasks.features.learning.contract.terms import Belief, Lifecycle, Operation
from persona_tasks.features.learning.lessons import claims
from persona_tasks.features.learning.settings import learning_of
from persona_tasks.owner_ui.forgetting import preview_address
from persona_tasks.owner_ui.request import PageRequest, see

_LISTED = 20
_OUTCOMES: dict[Operation, Json] = {
    Operation.REFUTE: {"belief": Belief.REFUTED},
    Operation.RETIRE: {"lifecycle": Lifecycle.ARCHIVED},
    Operation.WITHDRAW: {"lifecycle": Lifecycle.WITHDRAWN},
    Operation.RESTORE: {"lifecycle": Lifecycle.CURRENT},
}


async def inbox_page(
    request: PageRequest, error: TaskError | None = None, typed: dict[str, str] | None = None
) -> Response:
    settings = learning_of(request.pages.settings)
    inbox = await request.call("lessons.inbox", limit=_LISTED, cursor=request.cursor)
    return await request.render_form(
        "learning/inbox.html",
        error,
        inbox=inbox,
        typed=typed or dict(parse_qsl(request.query.get("ticked", ""))),
        differences=[_before_and_after(change) for change in inbox.changes],
        previews=[preview_address(each.targets) for each in inbox.forget_requests],
        can_distil=settings.enabled and settings.distiller,
        accepted=request.number("accepted"),
        rejected=request.number("rejected"),
        undo=request.query.get("undo"),
        is_distilled="distilled" in request.query,
    )


async def act(request: PageRequest) -> Response:
    form = request.form()
    try:
        if "edit" in form:  # the ticks come back with the owner
            ticks = urlencode({name: form[name] for name in _ticked(form)})
            back = f"/inbox?{urlencode(request.given('cursor') | {'ticked': ticks})}"
            return see(f"/lessons/{quote(form['edit'], safe='')}/edit?{urlencode({'back': back})}")
        if "reopen" in form:
            await request.call("lessons.reopen", **_by_kind(form["reopen"].split()))
            return see("/inbox")
        if "distil" in form:
            started = await request.call("lessons.distill", mode=form["distil"])
            return see(f"/tasks/{started.task_id}" if started.task_id else "/inbox?distilled")
        if "dismiss" in form:
            await request.call("forget.dismiss", requestId=form["dismiss"])
            return see("/inbox")
        if "keep" in form:
            await request.call("candidates.keep", candidateId=form["keep"])
            return see("/inbox")
        return await _decide(request, form)
    except TaskError as error:
        return await inbox_page(request, error, form)


async def _decide(request: PageRequest, form: dict[str, str]) -> Response:
    """A ticked box names its proposal or change, and holds the lesson and the version shown."""
    ticked = _ticked(form)
    if not ticked or ("accept" in form) == ("reject" in form):
        raise TaskError(Code.INVALID, "Tick at least one, then accept or reject.")
    verb = "accept" if "accept" in form else "reject"
    await request.call(
        f"lessons.{verb}",
        **_by_kind(ticked),
        expectedVersions=dict(form[name].partition(":")[::2] for name in ticked),
        reason=form.get("reason", ""),
    )
    undo = f"&undo={quote(' '.join(ticked))}" if verb == "reject" else ""
    return see(f"/inbox?{verb}ed={len(ticked)}{undo}")


def _ticked(form: dict[str, str]) -> list[str]:
    return [name for name in form if name.startswith(("lesson-", "change-"))]


def _by_kind(record_ids: list[str]) -> dict[str, list[str]]:
    changes = [each for each in record_ids if each.startswith("change-")]
    return {"lessonIds": [each for each in record_ids if each not in changes], "changeIds": changes}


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
