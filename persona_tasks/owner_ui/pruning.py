"""The page that prunes: a form, a preview, and then the deed."""

from starlette.responses import Response

from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.pruning import Prune
from persona_tasks.owner_ui.request import PageRequest, see

_FIELDS = Prune.__struct_encode_fields__


async def preview(request: PageRequest) -> Response:
    given, found, error = request.given(*_FIELDS), None, None
    if "olderThan" in given:
        try:
            found = await request.call("prune.preview", **given)
        except TaskError as refusal:
            if refusal.code is not Code.INVALID:
                raise
            error = refusal
    done = (
        (request.number("pruned"), request.number("freed")) if "pruned" in request.query else None
    )
    values = {"given": given, "found": found, "done": done}
    choices = await request.call("tasks.choices")
    return await request.render_form("prune.html", error, choices=choices, **values)


async def commit(request: PageRequest) -> Response:
    form = request.form()
    done = await request.call("prune.commit", **{n: form[n] for n in _FIELDS if form.get(n)})
    return see(f"/prune?pruned={done.tasks}&freed={done.freed_bytes}")
