import pytest

from persona_tasks.system import variables
from tests.support.user import become


@pytest.fixture
def user_home(rig, monkeypatch):
    become(monkeypatch, rig.folder / "user")
    for name in variables.NETWORK:
        monkeypatch.delenv(name, raising=False)
    return rig.folder / "user"
