"""A machine erases a forgotten follow-up's files as the daemon does."""

import contextlib
import uuid

import pytest

from tests.support.cluster import Cluster
from tests.support.rig import eventually
from tests.support.scan import files_holding


@pytest.mark.long
def test_a_machine_takes_a_forgotten_follow_up_out_of_the_first_tasks_folder(tmp_path):
    secret = uuid.uuid4().hex
    with contextlib.closing(Cluster(tmp_path, lost_seconds=30)) as cluster:
        cluster.temporal.start()
        cluster.machine("only")
        rig, home = cluster.rig, cluster.machines[0].home

        def append(text, **more):
            prompt = f"print({text!r}, file=open('notes', 'a'), flush=True); say('ok')"
            return rig.run(prompt, "far-acp", workspace=None, **more)["taskId"]

        first = append("kept")
        second = append(secret, afterTaskId=first)
        notes = home.machine / "scratch" / first / "notes"
        assert secret in notes.read_text()
        rig.forget(second)
        eventually(lambda: rig.call("forget.receipts")["items"][0]["localCleanupComplete"])
        assert (files_holding(secret, home.path), notes.read_text()) == ([], "kept\n")
