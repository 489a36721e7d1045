"""Candidates: the list, the form that makes one, and one with its trials."""

import re
from difflib import SequenceMatcher

from anyio.to_thread import run_sync
from starlette.responses import Response

from persona_tasks.contract import ids
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.learning.terms import Scope, Target
from persona_tasks.contract.proving import MAX_GUIDANCE_BYTES, Guidance
from persona_tasks.contract.wire import MAX_REQUEST_BYTES, Json
from persona_tasks.owner_ui.visit import Visit, see
from persona_tasks.text import harmless

_LINES = re.compile(r"[^\n]*\n|[^\n]+")


async def change_list(visit: Visit, error: TaskError | None = None) -> Response:
    filters = visit.given("lesson")
    found = await visit.call("candidates.list", lessonId=filters.get("lesson"), cursor=visit.cursor)
    return await visit.form_page("learning/changes.html", error, found=found, filters=filters)


async def clear_conflict(visit: Visit) -> Response:
    try:
        await visit.call("candidates.discard", candidateId=(await visit.form()).get("cleared"))
    except TaskError as error:
        return await change_list(visit, error)
    return see("/changes")


async def change_page(visit: Visit, error: TaskError | None = None) -> Response:
    """A trial can have thousands of runs, so only one attempt's are listed."""
    change = await visit.call("candidates.get", candidateId=visit.request.path_params["change"])
    trials = list(change.trials)
    chosen = [n for n, each in enumerate(trials) if each.trial_id == visit.query.get("trial")]
    if trials:
        opened = chosen[0] if chosen else -1
        trials[opened] = await visit.call("trials.get", trialId=trials[opened].trial_id)
    return await visit.form_page("learning/change.html", error, change=change, trials=trials)


async def act(visit: Visit) -> Response:
    form, candidate_id = await visit.form(), visit.request.path_params["change"]
    try:
        if "publish" in form:
            await visit.call("candidates.publish", candidateId=candidate_id, sha256=form["publish"])
        elif "revert" in form:
            await visit.call("candidates.revert", candidateId=candidate_id)
        elif "keep" in form:
            await visit.call("candidates.keep", candidateId=candidate_id)
        elif "discard" in form:
            await visit.call("candidates.discard", candidateId=candidate_id)
        else:
            await visit.call("trials.cancel", trialId=form.get("cancel"))
    except TaskError as error:
        return await change_page(visit, error)
    return see(f"/changes/{candidate_id}")


async def add_form(
    visit: Visit, error: TaskError | None = None, typed: dict[str, str] | None = None
) -> Response:
    lesson = signal = None
    values = {"target": Guidance.AGENTS.value}
    if visit.query.get("signal"):
        (signal,) = (await visit.call("signals.list", signalId=visit.query["signal"])).items
        project = signal.project
        if signal.triage and signal.triage.target is Target.MEMORY:
            values["target"] = Guidance.MEMORY.value
    elif visit.query.get("lesson"):
        lesson = await visit.call("lessons.get", lessonId=visit.query["lesson"])
        project = lesson.scope_id if lesson.scope is Scope.PROJECT else None
    else:
        return see("/changes")  # which says where a candidate starts
    values["path"] = f"{project}/AGENTS.md" if project else ""
    return await visit.form_page(
        "learning/change_form.html",
        error,
        lesson=lesson,
        signal=signal,
        settings=visit.context.settings.learning,
        values=values | (typed or {}),
    )


async def add(visit: Visit) -> Response:
    form = await visit.form(MAX_REQUEST_BYTES)
    try:
        if form.get("target") == Guidance.MEMORY:
            aim = _hint(form)
        elif "load" in form:
            return await add_form(visit, typed=form | await _loaded(visit, form))
        else:
            aim = await _file(visit, form)
        made = await visit.call(
            "candidates.create",
            lessonId=visit.query.get("lesson") or None,
            signalId=visit.query.get("signal") or None,
            **{name: form.get(name, "") for name in ("target", "plan", "title", "followedIf")},
            **aim,
        )
    except TaskError as error:
        return await add_form(visit, error, form)
    return see(f"/changes/{made.candidate_id}")


def as_in_file(typed: str, present: str) -> str:
    """A text box loses line endings, and shows control codes as escapes. This undoes both."""
    stored, lines = _LINES.findall(present), _LINES.findall(typed)
    ending = "\r\n" if 2 * present.count("\r\n") > present.count("\n") else "\n"
    restored = [line.replace("\n", ending) for line in lines]
    matcher = SequenceMatcher(a=list(map(harmless, stored)), b=lines)
    for old, new, count in matcher.get_matching_blocks():
        restored[new : new + count] = stored[old : old + count]
    return "".join(restored)


def _hint(form: dict[str, str]) -> Json:
    return {
        "memoryId": form.get("memoryId", "").strip() or None,
        "memoryVersion": form.get("memoryVersion", "").strip(),
        "factual": "factual" in form,
        "text": form.get("text", "").strip() or None,
    }


async def _file(visit: Visit, form: dict[str, str]) -> Json:
    path, present = await _present(visit, form)
    if not form.get("text", "").strip():
        return {"path": path}
    if len(form["text"]) > MAX_GUIDANCE_BYTES:  # before the slow comparison
        raise TaskError(Code.INVALID, "The text is over 256 KiB. Shorten it.")
    if form.get("loaded") not in (None, "", ids.digest(present)):
        form["loaded"] = ""  # so that the owner can insist
        raise TaskError(
            Code.LEARN_VERSION_CONFLICT,
            "The file has changed since you loaded it, and your text would undo that. "
            "Bring your text up to date, and send it again.",
        )
    return {"path": path, "text": await run_sync(as_in_file, form["text"], present)}


async def _loaded(visit: Visit, form: dict[str, str]) -> dict[str, str]:
    if form.get("text", "").strip():
        raise TaskError(Code.INVALID, "Loading would replace your text. Clear it first.")
    path, present = await _present(visit, form)
    if not present:
        raise TaskError(Code.INVALID, f"{path} has no text yet. The candidate will be all of it.")
    return {"text": present, "loaded": ids.digest(present)}


async def _present(visit: Visit, form: dict[str, str]) -> tuple[str, str]:
    if not (path := form.get("path", "").strip()):
        raise TaskError(Code.INVALID, "Give the file's absolute path.")
    found = await visit.call("candidates.readFile", target=form.get("target"), path=path)
    return path, found.text or ""
