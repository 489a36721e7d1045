"""A follow-up works in the first task's scratch folder. Forgetting it takes what it wrote there."""

import os
import shutil
import uuid

import pytest

from tests.support.rig import eventually
from tests.support.scan import files_holding

FIRST = "mkdir notes; echo draft > notes/draft; echo kept > kept; echo old > old; ln -s kept link"
AS_FIRST_LEFT_IT = {"notes/draft": "draft\n", "kept": "kept\n", "old": "old\n", "link": "kept\n"}


def shell(command):
    return f"assert os.system({command!r}) == 0; say('Done.')"


class Chain:
    """A first task that has filled its scratch folder."""

    def __init__(self, rig):
        self.rig, self.secret = rig, f"x{uuid.uuid4().hex}0"
        self.first = rig.delegate(shell(FIRST), {"workspace": "/"}, worker="acp")["taskId"]
        self.folder = rig.home.scratch / self.first

    def start(self, command, after=None):
        prompt = shell(command.replace("SECRET", self.secret))
        card = self.rig.tool(action="create", prompt=prompt, afterTaskId=after or self.first)
        return card["taskId"]

    def follow(self, command, after=None):
        task_id = self.start(command, after)
        assert self.rig.client.wait(task_id)["status"] == "completed"
        return task_id

    def forget(self, task_id):
        assert self.rig.forget(task_id)["localCleanupComplete"] is True
        assert files_holding(self.secret, self.rig.home.path) == []

    def files(self):
        found = (path for path in self.folder.rglob("*") if path.is_file() or path.is_symlink())
        return {str(path.relative_to(self.folder)): path.read_text() for path in found}


@pytest.fixture
def chain(shared):
    return Chain(shared)


def test_a_forgotten_follow_up_leaves_the_scratch_folder_as_it_found_it(shared, chain):
    second = chain.follow(
        "echo SECRET | tee new >> notes/draft; rm old; ln -sf SECRET link; "
        "mkdir -p SECRET/in; touch -t 200001010000 SECRET/in/SECRET; chmod 500 SECRET/in notes"
    )
    chain.follow("cp new third; mkfifo SECRET.pipe", after=second)
    chain.forget(second)
    assert chain.files() == AS_FIRST_LEFT_IT
    assert sorted(os.listdir(chain.folder)) == ["kept", "link", "notes", "old"]
    assert list(shared.home.scratch.glob(f"{second}*")) == []
    chain.follow("test -s notes/draft")


def test_other_follow_ups_keep_their_files_and_never_bring_the_forgotten_back(shared, chain):
    chain.follow("echo earlier > earlier")
    forgotten = chain.follow("echo SECRET | tee new >> kept")
    later = chain.follow("echo later > later; echo more >> kept")
    chain.follow("echo last > last")
    chain.forget(forgotten)
    others = {"earlier": "earlier\n", "last": "last\n"}
    assert chain.files() == AS_FIRST_LEFT_IT | others | {"later": "later\n"}
    chain.forget(later)
    assert chain.files() == AS_FIRST_LEFT_IT | others
    for task_id in shared.forget(chain.first)["revokedTaskIds"]:
        assert list(shared.home.scratch.glob(f"{task_id}*")) == []


def test_a_follow_up_that_is_still_running_leaves_nothing_in_another_ones_copy(chain):
    running = chain.start(
        "echo SECRET > early; until [ -e go ]; do sleep 0.02; done; mv early late; sleep 600"
    )
    eventually((chain.folder / "early").exists)
    chain.follow("touch go")
    eventually((chain.folder / "late").exists)
    chain.forget(running)
    assert chain.files() == AS_FIRST_LEFT_IT


def test_a_link_that_a_follow_up_left_is_not_followed(shared, chain):
    (shared.workspace / "draft").write_text("the user's own")
    second = chain.follow(f"rm -r notes; ln -s {shared.workspace} notes; echo SECRET > new")
    chain.forget(second)
    assert chain.files() == AS_FIRST_LEFT_IT
    assert (shared.workspace / "draft").read_text() == "the user's own"


def test_copies_store_an_unchanged_file_once(shared, chain):
    ids = [chain.follow("echo more >> old") for _ in range(2)]
    one, two = (shared.home.scratch / f"{task_id}.before" for task_id in ids)
    assert (one / "kept").samefile(two / "kept")
    assert not (one / "kept").samefile(chain.folder / "kept")
    assert [(copy / "old").read_text() for copy in (one, two)] == ["old\n", "old\nmore\n"]


def test_a_follow_up_with_no_copy_loses_the_files_written_while_it_ran(shared, chain):
    second = chain.follow("mkdir out; echo SECRET > out/new; touch -t 200001010000 out/new")
    for path in shared.home.scratch.glob(f"{second}.*"):  # as an earlier release left it
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    chain.forget(second)
    assert chain.files() == AS_FIRST_LEFT_IT and not (chain.folder / "out").exists()


def test_a_restore_keeps_the_copy_that_a_later_forget_needs(rig):
    chain, backup = Chain(rig), rig.folder / "backup.tar"
    second = chain.follow("echo SECRET >> kept")
    rig.call("archive.backup", path=str(backup))
    chain.follow("echo SECRET > since")
    rig.stop()
    rig.cli("restore", backup, "--replace")
    chain.forget(second)
    assert chain.files() == AS_FIRST_LEFT_IT


def test_a_forget_is_complete_though_the_scratch_folders_were_tidied_away(rig):
    task_id = rig.run("true")["taskId"]
    rig.home.scratch.rmdir()
    assert rig.forget(task_id)["localCleanupComplete"] is True
