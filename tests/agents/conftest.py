import pytest

from persona_tasks.system import variables
from tests.support import agents


@pytest.fixture
def user_home(rig, monkeypatch):
    agents.program("codex")  # npm needs the real home
    monkeypatch.setenv("HOME", str(rig.folder / "user"))
    for name in (*variables.AGENT_SETTINGS, *variables.NETWORK):
        monkeypatch.delenv(name, raising=False)
    return rig.folder / "user"
