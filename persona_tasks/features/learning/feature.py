"""Learning, as every program sees it."""

from persona_tasks.feature import Feature
from persona_tasks.features.learning.contract.requests import CreateArguments
from persona_tasks.features.learning.settings import LearningSettings, check_distiller, learning_of
from persona_tasks.features.learning.tools import PERSONA_GOAL, PERSONA_LEARN

FEATURE = Feature(
    commands={
        "changes": "trials.commands",
        "goals": "goals.commands",
        "health": "lessons.health_command",
        "hook": "recall.commands",
        "inbox": "inbox.commands",
        "lessons": "lessons.commands",
        "signals": "signals.commands",
    },
    tools=(PERSONA_GOAL, PERSONA_LEARN),
    create_arguments=CreateArguments,
    is_on=lambda settings: learning_of(settings).enabled,
    settings=LearningSettings,
    check_settings=check_distiller,
)
