import pytest

from persona_tasks.settings import load_settings
from tests.support.rig import refused

GOOD = 'max_running = 2\n[workers.job]\ndriver = "command"\ncommand = ["cat"]\n'


def load(tmp_path, content):
    path = tmp_path / "config.toml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_settings(path)


def test_a_file_saved_on_windows_means_the_same(tmp_path):
    assert load(tmp_path, "\ufeff\r\n" + GOOD.replace("\n", "\r\n")) == load(tmp_path, GOOD)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("max_runing = 2", "max_runing: no such setting"),
        ("max_running = 0", "max_running: Expected `int` >= 1"),
        ("max_running = \n", "line 1"),
        ('default_worker = "x"\n' + GOOD, "default_worker: choose one of job"),
        (GOOD + 'permissions = "always"', "workers.job.permissions"),
        (GOOD + "max_queued = 3", "workers.job.max_queued: no such setting here"),
        (GOOD.replace('["cat"]', '"cat"'), "workers.job.command: Expected `array`"),
        (GOOD.replace('"command"', '"shell"'), "workers.job.driver: set it to one of"),
        (GOOD.encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_mistake_is_refused_with_file_key_and_cause(tmp_path, content, cause):
    with refused("TASK_INVALID", "config.toml: ", cause):
        load(tmp_path, content)


def test_a_mistake_does_not_cost_the_running_daemon(rig):
    pid = rig.daemon_pid
    rig.home.config.write_text("max_running = 0")
    assert "max_running" in rig.cli("restart", check=False).stderr
    assert rig.daemon_pid == pid
