"""The filters that the list and the search page share."""

import os

from persona_tasks.contract.replies import Choices
from persona_tasks.contract.requests import Filter
from persona_tasks.owner_ui.request import PageRequest


async def chosen_filters(request: PageRequest) -> tuple[dict[str, str], Choices]:
    """Those in the address, and what the form suggests. A project may go by its folder's name."""
    filters = request.given(*Filter.__struct_encode_fields__)
    if not os.path.isabs(project := filters.get("project", "/")):
        named = (await request.call("tasks.choices", projectName=project)).projects
        filters["project"] = named[0] if len(named) == 1 else project
    return filters, Choices([], []) if request.is_refresh else await request.call("tasks.choices")
