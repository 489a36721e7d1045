"""Use against each budget, and the form that changes them."""

import re

from starlette.responses import Response

from persona_tasks.contract.errors import TaskError
from persona_tasks.contract.limits import Limits
from persona_tasks.contract.wire import to_json
from persona_tasks.owner_ui.request import PageRequest, see
from persona_tasks.system.text import exact_size, parse_size

_COUNTS = ("maxTasks", "maxImportTasks")
_FIELDS = Limits.__struct_encode_fields__
_LARGEST = 10


async def storage_page(
    request: PageRequest, typed: dict[str, str] | None = None, errors: dict[str, str] | None = None
) -> Response:
    """`errors` holds the daemon's message for a field, or "" if its value could not be read."""
    found = await request.call("tasks.inspect")
    current = {
        name: str(value) if name in _COUNTS else exact_size(value)
        for name, value in to_json(found.limits).items()
    }
    return await request.render(
        "storage.html",
        400 if errors else 200,
        here="/storage",
        found=found,
        overview=await request.call("tasks.overview", largest=_LARGEST),
        stored=current,
        values=current | (typed or {}),
        errors=errors or {},
        saved="saved" in request.query,
    )


async def set_limits(request: PageRequest) -> Response:
    form = request.form()
    # Only what was edited, so that an older tab puts nothing back.
    typed = {
        name: form[name]
        for name in _FIELDS
        if form.get(name) not in (None, form.get(f"was-{name}"))
    }
    limits, errors = {}, {}
    for name, text in typed.items():
        digits = re.sub(r"(?<=\d),(?=\d{3}\b)", "", text)
        try:
            limits[name] = int(digits) if name in _COUNTS else parse_size(digits)
        except ValueError:
            errors[name] = ""
    if not errors:
        try:
            await request.call("tasks.configureLimits", **limits)
        except TaskError as error:
            if not (named := re.findall("|".join(_FIELDS), error.message)):
                raise
            errors = dict.fromkeys(named, error.message)
    return await storage_page(request, typed, errors) if errors else see("/storage?saved")
