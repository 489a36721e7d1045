"""Search, as every program sees it."""

from persona_tasks.contract.tools import TaskAction
from persona_tasks.feature import Feature
from persona_tasks.features.search.contract import Search

_USAGE = "- search(query, ...): find past work before you delegate it again, then read a hit."

FEATURE = Feature(
    commands={"search": "commands", "read": "commands"},
    task_actions=(TaskAction("search", Search, _USAGE),),
)
