"""The filters that the list and the search page share."""

import os

from persona_tasks.contract.replies import Choices
from persona_tasks.contract.requests import Filter
from persona_tasks.owner_ui.request import PageRequest


async def chosen_filters(request: PageRequest) -> tuple[dict[str, str], Choices]:
    """Those in the address, and what the form suggests. A project may go by its folder's name."""
    filters = request.given(*Filter.__struct_encode_fields__)
    project = filters.get("project")
    if request.is_refresh and (project is None or os.path.isabs(project)):
        return filters, Choices([], [])
    choices: Choices = await request.call("tasks.choices")
    named = [each for each in choices.projects if os.path.basename(each) == project]
    return filters | ({"project": named[0]} if len(named) == 1 else {}), choices
