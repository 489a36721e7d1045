"""History, as every program sees it."""

from persona_tasks.feature import Feature
from persona_tasks.features.history.contract import HistorySettings

FEATURE = Feature(
    commands={"import": "import_command", "replay": "replay_command"}, settings=HistorySettings
)
