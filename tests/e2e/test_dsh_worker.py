import pytest

from tests.support.model import shell
from tests.support.rig import dsh_worker, need_dsh
from tests.support.user import become
from tests.support.worker_cases import WorkerCases


class TestDsh(WorkerCases):
    @pytest.fixture
    def user_home(self, rig, monkeypatch):
        become(monkeypatch, rig.folder / "user")
        return rig.folder / "user"

    @pytest.fixture
    def agent(self, rig, model, user_home):
        need_dsh()
        rig.configure({"agent": dsh_worker(model, rig.folder)})
        return rig

    def shell(self, command, ask=False):
        escalation = {"sandbox_permissions": "danger-full-access", "justification": "To test."}
        return shell(command, **escalation if ask else {})
