"""Remote work, as every program sees it."""

from persona_tasks.feature import Feature
from persona_tasks.features.remote.settings import TEMPORAL_KEY, RemoteSettings

FEATURE = Feature(
    commands={"worker": "commands", "machines": "commands"},
    doctor="doctor",
    settings=RemoteSettings,
    keys=(TEMPORAL_KEY,),
)
