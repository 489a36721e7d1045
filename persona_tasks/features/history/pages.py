"""The page that imports from the agents' usual places."""

from starlette.responses import Response

from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.owner_ui.request import PageRequest, see

_WAIT_SECONDS = 2


async def import_page(request: PageRequest) -> Response:
    progress = preview = None
    if import_id := request.query.get("run"):
        try:
            progress = await request.call("import.progress", importId=import_id)
        except TaskError as error:
            if error.code is not Code.NOT_FOUND:
                raise
    if progress is None:
        preview = await request.call("import.preview")
    return await request.render("history/import.html", progress=progress, preview=preview)


async def start_import(request: PageRequest) -> Response:
    progress = await request.call("import.start", waitSeconds=_WAIT_SECONDS)
    return see(f"/import?run={progress.import_id}")
