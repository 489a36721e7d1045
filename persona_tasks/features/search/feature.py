"""Search, as every program sees it."""

from persona_tasks.contract.tools import TaskAction
from persona_tasks.feature import Feature
from persona_tasks.features.search.contract import Search

_USAGE = (
    "- search(query, taskId?, kind?, limit?): find past work before you delegate it again. Give a "
    "hit's documentId and offset to read."
)

FEATURE = Feature(
    commands={"search": "commands"}, task_actions=(TaskAction("search", Search, _USAGE),)
)
