"""The forms that add a lesson and change one. Each posts to its own address."""

from starlette.responses import Response

from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.learning.records import Lesson
from persona_tasks.contract.learning.terms import Belief, Operation
from persona_tasks.contract.wire import MAX_REQUEST_BYTES
from persona_tasks.learning import axes
from persona_tasks.owner_ui.learning import fields
from persona_tasks.owner_ui.visit import Visit, see, see_back

_FORMS = [op for op in Operation if op is not Operation.SCOPE]  # editing covers the scope
_SUGGESTED = 200


def operations_on(lesson: Lesson) -> list[Operation]:
    """Those that its states allow."""
    is_in_use = lesson.lifecycle in axes.RETIRE
    allowed = {
        Operation.ASSESS: lesson.belief in axes.ASSESS,
        Operation.REFUTE: lesson.belief in axes.REFUTE,
        Operation.SUPERSEDE: is_in_use,
        Operation.REVALIDATE: is_in_use,
        Operation.RETIRE: is_in_use,
        Operation.WITHDRAW: is_in_use,
        Operation.RESTORE: lesson.lifecycle in axes.RESTORE,
    }
    return [op for op in _FORMS if allowed.get(op, True)]


async def add_form(
    visit: Visit, error: TaskError | None = None, typed: dict[str, str] | None = None
) -> Response:
    values = fields.BLANK | (typed or {})
    return await visit.form_page("learning/form.html", error, lesson=None, op="add", values=values)


async def add(visit: Visit) -> Response:
    form = await visit.form(MAX_REQUEST_BYTES)
    try:
        typed = {name: form[name] for name in fields.BLANK if form.get(name)}
        wording = fields.wording(typed, form)
        saved = await visit.call("lessons.add", evidence=fields.citations(form), **wording)
    except TaskError as error:
        return await add_form(visit, error, form)
    return see(f"/lessons/{saved.lesson_id}")


async def revise_form(
    visit: Visit, error: TaskError | None = None, typed: dict[str, str] | None = None
) -> Response:
    """After a refusal it shows the lesson as it is now, with the owner's changes on top."""
    op, typed = _operation(visit), typed or {}
    lesson = await visit.call("lessons.get", lessonId=visit.request.path_params["lesson"])
    stored = fields.texts_of(lesson)
    besides = {name: text for name, text in typed.items() if name not in stored}
    others = []
    if op is Operation.LINK:
        others = (await visit.call("lessons.list", lifecycle="current", limit=_SUGGESTED)).items
    return await visit.form_page(
        "learning/form.html",
        error,
        lesson=lesson,
        op=op,
        values={"back": visit.query.get("back", "")} | besides | stored | fields.changed(typed),
        fingerprints=fields.fingerprints(stored),
        beliefs=[each for each in axes.ASSESS.get(lesson.belief, ()) if each != Belief.REFUTED],
        others=others,
    )


async def revise(visit: Visit) -> Response:
    op, form = _operation(visit), await visit.form(MAX_REQUEST_BYTES)
    try:
        saved = await visit.call(
            "lessons.revise",
            lessonId=visit.request.path_params["lesson"],
            op=op,
            expectedVersion=form.get("version"),
            reason=form.get("reason", ""),
            evidence=fields.citations(form),
            belief=form.get("belief"),
            link=form.get("link"),
            otherLessonId=form.get("other", "").strip().rpartition("/")[2] or None,
            **fields.wording(fields.changed(form), form),
        )
    except TaskError as error:
        return await revise_form(visit, error, form)
    return see_back(form, f"/lessons/{saved.lesson_id}")


def _operation(visit: Visit) -> Operation:
    if (name := visit.request.path_params["op"]) not in _FORMS:
        raise TaskError(Code.NOT_FOUND, "")
    return Operation(name)
