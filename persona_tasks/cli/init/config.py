"""The first config.toml."""

from collections.abc import Mapping
from typing import Any

_TOP = """\
# The settings of persona-tasks. After a change, run: persona-tasks restart
# A setting behind a # is an example. docs/reference/settings.md has them all.

# The worker for a task that names none.
{default}

# How many tasks run at once. The rest wait in a queue.
# max_running = 4

# Once the day's tasks have cost this much, new ones wait for the next day.
# daily_cost_usd = 20

# Free the space of ended tasks after this many days.
# keep_days = 90

# Keep importing your agents' own sessions, in the background.
# import_history = true
"""
_WORKER = """
[workers.{name}]
{kind}
# isolate = true          # always work in a copy, and end with a patch
# max_cost_usd = 5        # stop a task at this cost
# timeout_seconds = 3600  # or after this long
"""
_WITHOUT_WORKERS = """
# No agent was found. Until a worker is named here, those that are installed are used.
# [workers.claude]
# preset = "claude"       # or codex, gemini, opencode
"""
_OTHER_AGENT = """
# Any other agent that speaks ACP. Its key belongs in keys.env, beside this file.
# [workers.other]
# driver = "acp"
# command = ["other-agent", "--acp"]
# pass_env = ["OTHER_API_KEY"]
"""


def first_config(agents: Mapping[str, Mapping[str, Any]], default: str | None) -> str:
    workers = [
        _WORKER.format(
            name=name, kind="\n".join(f'{key} = "{text}"' for key, text in table.items())
        )
        for name, table in agents.items()
    ]
    chosen = f'default_worker = "{default}"' if default else '# default_worker = "claude"'
    return "".join([_TOP.format(default=chosen), *(workers or [_WITHOUT_WORKERS]), _OTHER_AGENT])
