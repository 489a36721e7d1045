import contextlib
import hashlib
import os
import random
import shutil
import threading

import pytest

from tests.support.rig import Rig, refused


@pytest.fixture(scope="module")
def card(shared):
    return shared.run("mkdir folder; mkfifo fifo; echo done")


def snapshot(rig, card, path):
    return rig.call("tasks.archiveFile", taskId=card["taskId"], path=str(path))


def test_a_snapshot_does_not_follow_later_changes(shared, card):
    content, path = random.Random(1).randbytes(200_000), shared.workspace / "folder/图 1.png"
    path.write_bytes(content)
    reply = snapshot(shared, card, path)
    assert reply["sourceFingerprint"]["inode"] == path.stat().st_ino
    path.write_bytes(b"changed")
    document = reply["document"]
    assert (reply["sourcePath"], document["mime"]) == ("folder/图 1.png", "image/png")
    assert document["sha256"] == hashlib.sha256(content).hexdigest()
    assert shared.content(card, document["documentId"]) == content
    page = shared.call("tasks.read", taskId=card["taskId"], documentId=document["documentId"])
    assert (page["text"], page["binary"]) == (None, True)


def test_a_file_that_changes_while_it_is_copied_leaves_no_document(shared, card):
    path, done = shared.workspace / "moving", threading.Event()
    path.write_bytes(random.Random(2).randbytes(40_000_000))
    before = shared.card(card["taskId"])

    def scribble():
        with path.open("r+b", buffering=0) as file:
            while not done.wait(0.001):
                file.write(b"x")

    writer = threading.Thread(target=scribble)
    writer.start()
    try:
        with refused("TASK_ARTIFACT_CHANGED"):
            snapshot(shared, card, "moving")
    finally:
        done.set()
        writer.join()
    assert shared.card(card["taskId"]) == before


@pytest.mark.parametrize(
    "path", ["../outside", "link", "up/outside", "folder", "fifo", "missing", ".", "hard-link"]
)
def test_only_regular_files_of_the_workspace_are_taken(shared, card, path):
    with contextlib.suppress(FileExistsError):
        (shared.folder / "outside").write_text("secret")
        (shared.workspace / "link").symlink_to(shared.folder / "outside")
        (shared.workspace / "up").symlink_to(shared.folder)
        os.link(shared.home.config, shared.workspace / "hard-link")
    with refused("TASK_ARTIFACT_PATH"):
        snapshot(shared, card, path)


def test_a_workspace_around_the_home_does_not_expose_it(shared):
    card = shared.run("true", workspace=str(shared.folder))
    with refused("TASK_ARTIFACT_PATH", "archive's own"):
        snapshot(shared, card, "home/catalogue.sqlite")


def test_a_sealed_task_needs_only_its_pack(rig):
    card = rig.run("open('out.txt', 'w').write('kept'); say('report')", "acp")
    document_id = snapshot(rig, card, "out.txt")["document"]["documentId"]
    events = rig.events(card["taskId"])
    rig.stop()
    for folder in (rig.workspace, rig.home.runs, rig.home.scratch):
        shutil.rmtree(folder)
    assert (rig.report(card), rig.content(card, document_id)) == ("report", b"kept")
    assert rig.events(card["taskId"]) == events
    rig.workspace.mkdir()


@pytest.mark.parametrize("harm", ["flip", "truncate", "delete"])
def test_damage_is_named_and_spares_other_tasks(rig, harm):
    hurt, healthy = rig.run("head -c 90000 /dev/urandom | base64"), rig.run("echo fine")
    rig.stop()
    pack = rig.home.pack(hurt["taskId"])
    data = bytearray(pack.read_bytes())
    data[len(data) // 2] ^= 1
    pack.write_bytes(data if harm == "flip" else data[: len(data) // 2])
    if harm == "delete":
        pack.unlink()
    with refused("TASK_SOURCE_CHANGED", hurt["taskId"]):
        rig.report(hurt)
    assert rig.report(healthy) == "fine\n"
    assert rig.call("tasks.list")["total"] == 2
    assert rig.run("echo new")["status"] == "completed"


def test_stray_files_and_a_linked_home_are_harmless(tmp_path):
    for name in ("lost+found", "packs/lost+found", "runs/lost+found"):
        (tmp_path / "real" / name).mkdir(parents=True)
    (tmp_path / "real/packs/.DS_Store").write_text("junk")
    (tmp_path / "link").symlink_to(tmp_path / "real")
    with contextlib.closing(Rig(tmp_path, tmp_path / "link")) as rig:
        assert rig.report(rig.run("echo fine")) == "fine\n"


def test_the_home_is_private(rig):
    rig.run("say('report')", "acp")
    rig.home.config.unlink()
    for path in (rig.home.path, *rig.home.path.rglob("*")):
        assert path.is_symlink() or path.stat().st_mode & 0o077 == 0, path
