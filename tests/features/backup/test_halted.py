import json
import os

import pytest


@pytest.mark.long
def test_doctor_and_backup_name_a_halted_capture_until_it_is_collected(rig):
    def complaints():
        environment = {"PATH": os.defpath, "HOME": str(rig.folder)}
        done = rig.cli("doctor", "--json", check=False, env=environment)
        items = json.loads(done.stdout)["items"]
        return " ".join(each["message"] for each in items if each["level"] == "problem")

    rig.call("tasks.configureLimits", maxTaskBytes=65_536, maxDocumentBytes=65_536)
    task_id = rig.run("seq 30000 >&2")["taskId"]
    remedy = f"persona-tasks collect {task_id}"
    assert remedy in rig.cli("backup", "backup").stderr
    assert remedy in complaints()
    rig.stop()
    before = sorted(os.listdir(rig.home.path))
    assert remedy in complaints() and sorted(os.listdir(rig.home.path)) == before

    rig.call("tasks.configureLimits", maxTaskBytes=2**24)
    assert rig.call("tasks.collect", taskId=task_id)["capture"]["complete"]
    assert (complaints(), rig.cli("backup", "backup").stderr) == ("", "")
