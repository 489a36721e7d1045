import pytest

from persona_tasks.runner.sandbox import bubblewrap
from tests.support.model import shell
from tests.support.rig import dsh_worker, need_dsh, refused
from tests.support.steering_cases import SteeringCases
from tests.support.user import become
from tests.support.worker_cases import WorkerCases


class DshAgent:
    priced_model = ("deepseek-v4-pro", "deepseek-v4-pro")
    tells_reset_time = True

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

    def write(self, path, text):
        return {"tool": "write", "args": {"file_path": str(path), "content": text}}

    def in_background(self, command):
        return [shell(command, run_in_background=True), {"text": "Started."}]

    def allow_everything(self, agent, user_home):
        agent.set_variables("agent", DSH_PERMISSION_MODE="danger-full-access")

    def ask_in_sandbox(self, agent, user_home):
        agent.set_variables("agent", DSH_PERMISSION_MODE="workspace-write")
        if bubblewrap.problem(within_sandbox=True):  # as for root
            with refused("TASK_HOST_UNAVAILABLE", "within the worker's sandbox"):
                agent.start("x", "agent")
            return False
        return True


class TestDsh(DshAgent, WorkerCases):
    pass


class TestDshSteering(DshAgent, SteeringCases):
    pass
