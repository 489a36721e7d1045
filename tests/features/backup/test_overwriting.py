"""A command replaces no file of the user's, unless it is told to."""

import contextlib
import json
import os
import tarfile

import pytest

from tests.features.backup.test_backup import repack
from tests.support.rig import Rig, refused


@pytest.fixture
def other(tmp_path):
    with contextlib.closing(Rig(tmp_path / "other")) as made:
        yield made


def back_up(rig, path, **more):
    return rig.call("archive.backup", path=str(path), **more)


def assert_kept(rig, path, cause):
    before, neighbours = path.read_bytes(), os.listdir(path.parent)
    with refused("TASK_INVALID", cause, "--force"):
        back_up(rig, path)
    assert (path.read_bytes(), os.listdir(path.parent)) == (before, neighbours)


def test_a_backup_replaces_another_kind_of_file_only_by_force(shared, tmp_path):
    shared.run("true")
    thesis, link = tmp_path / "thesis.md", tmp_path / "link"
    thesis.write_text("# Five years of work\n")
    link.symlink_to(thesis)
    assert "not a persona-tasks backup" in shared.cli("backup", thesis, check=False).stderr
    for path in (thesis, link):
        assert_kept(shared, path, "not a persona-tasks backup")
    shared.cli("backup", "--force", thesis)
    assert tarfile.is_tarfile(thesis)
    thesis.write_bytes(thesis.read_bytes()[:5000])
    assert_kept(shared, thesis, "damaged")


def test_a_backup_never_replaces_another_homes(shared, other, tmp_path):
    shared.run("true")
    back_up(shared, tmp_path / "full")
    back_up(other, tmp_path / "empty")
    assert_kept(other, tmp_path / "full", "another home")
    assert_kept(shared, tmp_path / "empty", "another home")
    assert back_up(other, tmp_path / "empty")["tasks"] == 0


def test_a_backup_replaces_its_homes_earlier_one_also_from_the_first_release(shared, tmp_path):
    file, forgotten = tmp_path / "backup", shared.run("true")["taskId"]
    back_up(shared, file)
    label = json.dumps({"format": "persona-tasks backup", "version": 1, "catalogueVersion": 6})
    file.write_bytes(repack(file.read_bytes(), "backup.json", label.encode()))
    shared.forget(forgotten)
    later = shared.run("true")["taskId"]
    back_up(shared, file)
    with tarfile.open(file) as tar:
        packs = set(tar.getnames()) & {f"packs/{each}.pack" for each in (forgotten, later)}
    assert packs == {f"packs/{later}.pack"}


def test_a_restored_home_replaces_the_backup_that_it_came_from_but_no_later_one(
    shared, other, tmp_path
):
    for name in ("monday", "friday"):
        shared.run("true")
        back_up(shared, tmp_path / name)
    other.cli("restore", tmp_path / "monday")
    assert_kept(other, tmp_path / "friday", "this home lacks")
    assert back_up(other, tmp_path / "monday")["path"] == str(tmp_path / "monday")


def test_a_backup_that_finds_damage_keeps_the_file_beside_it_too(rig):
    file, beside = rig.workspace / "backup", rig.workspace / "backup.damaged"
    task_id = rig.run("true")["taskId"]
    back_up(rig, file)
    good = file.read_bytes()
    os.truncate(rig.home.pack(task_id), 60)
    beside.write_text("mine")
    assert_kept(rig, file, "backup.damaged exists")
    assert beside.read_text() == "mine"
    beside.unlink()
    for _ in range(2):
        assert back_up(rig, file)["path"] == str(beside)
    assert file.read_bytes() == good


def test_a_restore_asks_before_it_drops_a_homes_goals(shared, other, tmp_path):
    back_up(shared, tmp_path / "backup")
    other.goal("start_ring", task="A step", doneWhen="It works.")
    other.stop()
    assert "--replace" in other.cli("restore", tmp_path / "backup", check=False).stderr


def test_connect_leaves_a_file_with_a_temporary_name_alone(shared, tmp_path):
    mine = tmp_path / ".codex/config.toml.tmp"
    mine.parent.mkdir()
    mine.write_text("mine")
    shared.cli("connect", "codex", env={"PATH": os.defpath, "HOME": str(tmp_path)})
    assert sorted(os.listdir(mine.parent)) == ["config.toml", mine.name, "hooks.json"]
    assert mine.read_text() == "mine"
