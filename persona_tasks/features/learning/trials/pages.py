"""Candidates: the list, the form that makes one, and one with its trials."""

import re
from difflib import SequenceMatcher

from anyio.to_thread import run_sync
from starlette.responses import Response

from persona_tasks.contract import ids
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.wire import MAX_REQUEST_BYTES, Json
from persona_tasks.features.learning.contract.terms import Scope, Target
from persona_tasks.features.learning.contract.trials import MAX_GUIDANCE_BYTES, Guidance
from persona_tasks.features.learning.settings import learning_of
from persona_tasks.owner_ui.request import PageRequest, see
from persona_tasks.system.text import harmless

_LINES = re.compile(r"[^\n]*\n|[^\n]+")


async def change_list(request: PageRequest, error: TaskError | None = None) -> Response:
    filters = request.given("lesson")
    found = await request.call(
        "candidates.list", lessonId=filters.get("lesson"), cursor=request.cursor
    )
    return await request.render_form("learning/changes.html", error, found=found, filters=filters)


async def clear_conflict(request: PageRequest) -> Response:
    try:
        await request.call("candidates.discard", candidateId=request.form().get("cleared"))
    except TaskError as error:
        return await change_list(request, error)
    return see("/changes")


async def change_page(request: PageRequest, error: TaskError | None = None) -> Response:
    """A trial can have thousands of runs, so only one attempt's are listed."""
    change = await request.call("candidates.get", candidateId=request.http.path_params["change"])
    trials = list(change.trials)
    chosen = [n for n, each in enumerate(trials) if each.trial_id == request.query.get("trial")]
    if trials:
        opened = chosen[0] if chosen else -1
        trials[opened] = await request.call("trials.get", trialId=trials[opened].trial_id)
    return await request.render_form("learning/change.html", error, change=change, trials=trials)


async def act(request: PageRequest) -> Response:
    form, candidate_id = request.form(), request.http.path_params["change"]
    try:
        if "publish" in form:
            await request.call(
                "candidates.publish", candidateId=candidate_id, sha256=form["publish"]
            )
        elif "revert" in form:
            await request.call("candidates.revert", candidateId=candidate_id)
        elif "keep" in form:
            await request.call("candidates.keep", candidateId=candidate_id)
        elif "discard" in form:
            await request.call("candidates.discard", candidateId=candidate_id)
        else:
            await request.call("trials.cancel", trialId=form.get("cancel"))
    except TaskError as error:
        return await change_page(request, error)
    return see(f"/changes/{candidate_id}")


async def add_form(
    request: PageRequest, error: TaskError | None = None, typed: dict[str, str] | None = None
) -> Response:
    lesson = signal = None
    values = {"target": Guidance.AGENTS.value}
    if request.query.get("signal"):
        (signal,) = (await request.call("signals.list", signalId=request.query["signal"])).items
        project = signal.project
        if signal.triage and signal.triage.target is Target.MEMORY:
            values["target"] = Guidance.MEMORY.value
    elif request.query.get("lesson"):
        lesson = await request.call("lessons.get", lessonId=request.query["lesson"])
        project = lesson.scope_id if lesson.scope is Scope.PROJECT else None
    else:
        return see("/changes")  # which says where a candidate starts
    values["path"] = f"{project}/AGENTS.md" if project else ""
    return await request.render_form(
        "learning/change_form.html",
        error,
        lesson=lesson,
        signal=signal,
        settings=learning_of(request.pages.settings),
        values=values | (typed or {}),
    )


async def add(request: PageRequest) -> Response:
    form = request.form(MAX_REQUEST_BYTES)
    try:
        if form.get("target") == Guidance.MEMORY:
            aim = _hint(form)
        elif "load" in form:
            return await add_form(request, typed=form | await _loaded(request, form))
        else:
            aim = await _file(request, form)
        made = await request.call(
            "candidates.create",
            lessonId=request.query.get("lesson") or None,
            signalId=request.query.get("signal") or None,
            **{name: form.get(name, "") for name in ("target", "plan", "title", "followedIf")},
            **aim,
        )
    except TaskError as error:
        return await add_form(request, error, form)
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


async def _file(request: PageRequest, form: dict[str, str]) -> Json:
    path, present = await _present(request, form)
    if not form.get("text", "").strip():
        return {"path": path}
    if len(form["text"]) > MAX_GUIDANCE_BYTES:  # before the slow comparison
        raise TaskError(Code.INVALID, "The text is over 256 KiB. Shorten it.", "text")
    if form.get("loaded") not in (None, "", ids.digest(present)):
        form["loaded"] = ""  # so that the owner can insist
        raise TaskError(
            Code.LEARN_VERSION_CONFLICT,
            "The file has changed since you loaded it, and your text would undo that. "
            "Bring your text up to date, and send it again.",
        )
    return {"path": path, "text": await run_sync(as_in_file, form["text"], present)}


async def _loaded(request: PageRequest, form: dict[str, str]) -> dict[str, str]:
    if form.get("text", "").strip():
        raise TaskError(Code.INVALID, "Loading would replace your text. Clear it first.")
    path, present = await _present(request, form)
    if not present:
        raise TaskError(Code.INVALID, f"{path} has no text yet. The candidate will be all of it.")
    return {"text": present, "loaded": ids.digest(present)}


async def _present(request: PageRequest, form: dict[str, str]) -> tuple[str, str]:
    if not (path := form.get("path", "").strip()):
        raise TaskError(Code.INVALID, "Give the file's absolute path.", "path")
    found = await request.call("candidates.readFile", target=form.get("target"), path=path)
    return path, found.text or ""
