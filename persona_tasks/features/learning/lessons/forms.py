"""The forms that add a lesson and change one. Each posts to its own address."""

from starlette.responses import Response

from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.wire import MAX_REQUEST_BYTES
from persona_tasks.features.learning import axes
from persona_tasks.features.learning.contract.records import Lesson
from persona_tasks.features.learning.contract.terms import Belief, Operation
from persona_tasks.features.learning.lessons import form_fields
from persona_tasks.owner_ui.request import PageRequest, see, see_back

_FORMS = [op for op in Operation if op is not Operation.SCOPE]  # editing covers the scope
_SUGGESTED = 200
_NEEDED = {Operation.EVIDENCE: "source", Operation.LINK: "other"}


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
    request: PageRequest, error: TaskError | None = None, typed: dict[str, str] | None = None
) -> Response:
    signal, values = None, form_fields.BLANK
    if signal_id := request.query.get("signal"):
        (signal,) = (await request.call("signals.list", signalId=signal_id)).items
        values = values | form_fields.of_signal(signal)
    values = values | (typed or {})
    return await request.render_form(
        "learning/form.html", error, lesson=None, signal=signal, op="add", values=values
    )


async def add(request: PageRequest) -> Response:
    form = request.form(MAX_REQUEST_BYTES)
    try:
        typed = {name: form[name] for name in form_fields.BLANK if form.get(name)}
        saved = await request.call(
            "lessons.add",
            evidence=form_fields.citations(form),
            signalIds=list(request.given("signal").values()),
            **form_fields.wording(typed, form),
        )
    except TaskError as error:
        return await add_form(request, error, form)
    return see(f"/lessons/{saved.lesson_id}")


async def revise_form(
    request: PageRequest, error: TaskError | None = None, typed: dict[str, str] | None = None
) -> Response:
    """After a refusal it shows the lesson as it is now, with the owner's changes on top."""
    op, typed = _operation(request), typed or {}
    lesson = await request.call("lessons.get", lessonId=request.http.path_params["lesson"])
    stored = form_fields.texts_of(lesson)
    besides = {name: text for name, text in typed.items() if name not in stored}
    others = []
    if op is Operation.LINK:
        others = (await request.call("lessons.list", lifecycle="current", limit=_SUGGESTED)).items
    return await request.render_form(
        "learning/form.html",
        error,
        lesson=lesson,
        signal=None,
        op=op,
        values={"back": request.query.get("back", "")}
        | besides
        | stored
        | form_fields.changed(typed),
        fingerprints=form_fields.fingerprints(stored),
        beliefs=[each for each in axes.ASSESS.get(lesson.belief, ()) if each != Belief.REFUTED],
        others=others,
    )


async def revise(request: PageRequest) -> Response:
    op, form = _operation(request), request.form(MAX_REQUEST_BYTES)
    try:
        if (needed := _NEEDED.get(op)) and not form.get(needed, "").strip():
            raise TaskError(Code.INVALID, "Fill this in.", needed)
        saved = await request.call(
            "lessons.revise",
            lessonId=request.http.path_params["lesson"],
            op=op,
            expectedVersion=form.get("version"),
            reason=form.get("reason", ""),
            evidence=form_fields.citations(form),
            belief=form.get("belief"),
            link=form.get("link"),
            otherLessonId=form.get("other", "").strip().rpartition("/")[2] or None,
            **form_fields.wording(form_fields.changed(form), form),
        )
    except TaskError as error:
        return await revise_form(request, error, form)
    return see_back(form, f"/lessons/{saved.lesson_id}")


def _operation(request: PageRequest) -> Operation:
    if (name := request.http.path_params["op"]) not in _FORMS:
        raise TaskError(Code.NOT_FOUND, "")
    return Operation(name)
