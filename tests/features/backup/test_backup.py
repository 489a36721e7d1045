import contextlib
import hashlib
import io
import json
import tarfile

import pytest

from tests.support.rig import Rig, caller, ref
from tests.support.scan import files_holding

CANARY = "canary-of-the-backup"


@pytest.fixture
def elsewhere(tmp_path):
    with contextlib.closing(Rig(tmp_path / "elsewhere")) as made:
        yield made


def test_a_backup_of_a_busy_daemon_restores_whole_and_starts_no_old_work(rig, elsewhere):
    rig.configure(max_running=1)
    rig.home.keys.write_text(f"KEY={CANARY}\n")
    done = rig.run("echo done")
    rig.retain(done)
    running = rig.start("echo x >> starts; while :; do echo busy; sleep 0.002; done")
    queued = rig.start("echo x >> starts")
    rig.wait_for_event(running, "busy")
    rig.cli("backup", "backup")
    assert files_holding(CANARY, rig.workspace) == []

    elsewhere.cli("restore", rig.workspace / "backup")
    assert elsewhere.report(done) == "done\n"
    assert elsewhere.call("excerpts.list")["items"] == rig.call("excerpts.list")["items"]
    cards = [elsewhere.client.wait(task_id) for task_id in (running, queued)]
    assert [card["status"] for card in cards] == ["unknown", "unknown"]
    assert set(elsewhere.lines(cards[0])) == {b"busy"}
    assert (rig.workspace / "starts").read_text() == "x\n"
    elsewhere.cli("verify")


def test_an_older_backup_does_not_undo_a_forget(rig, elsewhere):
    doomed = rig.delegate(f"echo {CANARY}", caller("chat", "m1"))["taskId"]
    kept = rig.run("echo kept")["taskId"]
    file = rig.folder / "backup"
    rig.cli("backup", file)
    rig.forget(sourceRefs=[ref("chat", "m1")])
    assert "persona-tasks stop" in rig.cli("restore", "--replace", file, check=False).stderr
    rig.stop()
    assert "--replace" in rig.cli("restore", file, check=False).stderr

    rig.cli("restore", "--replace", file)
    elsewhere.cli("restore", "--ledger", rig.home.ledger, file)
    for each in (rig, elsewhere):
        assert files_holding(CANARY, each.home.path) == []
        assert each.statuses() == {doomed: "revoked", kept: "completed"}


def repack(backup, name, content, kind=tarfile.REGTYPE):
    """The backup with one member replaced or added, and a trailer that is right again."""
    made = io.BytesIO()
    with tarfile.open(fileobj=io.BytesIO(backup)) as old:
        members = {member.name: old.extractfile(member).read() for member in old} | {name: content}
    with tarfile.open(fileobj=made, mode="w") as new:
        for each, data in members.items():
            member = tarfile.TarInfo(each)
            member.size, member.type = len(data), kind if each == name else tarfile.REGTYPE
            new.addfile(member, io.BytesIO(data))
    return made.getvalue() + b"PTASKSUM" + hashlib.sha256(made.getvalue()).digest()


def test_a_bad_backup_is_refused_with_the_home_untouched(rig):
    rig.run("echo kept")
    file = rig.folder / "backup"
    rig.cli("backup", file)
    rig.stop()
    good = file.read_bytes()
    newer = json.dumps({"format": "persona-tasks backup", "version": 2}).encode()

    def home_files():
        return {path: path.read_bytes() for path in rig.home.path.rglob("*") if path.is_file()}

    before = home_files()
    for cause, bad in [
        ("truncated or altered", good[:-1]),
        ("truncated or altered", good[: len(good) // 2]),
        ("truncated or altered", good[:5000] + b"?" + good[5001:]),
        ("not a persona-tasks backup", b""),
        ("not a persona-tasks backup", b"PK\x03\x04" * 1000),
        ("newer release", repack(good, "backup.json", newer)),
        ("no part of an archive", repack(good, "../escaped", b"x")),
        ("no part of an archive", repack(good, str(rig.folder / "escaped"), b"x")),
        ("no part of an archive", repack(good, "config.toml", b"", tarfile.SYMTYPE)),
        ("catalogue cannot be used", repack(good, "catalogue.sqlite", b"x" * 5000)),
        ("ledger is damaged", repack(good, "forgotten.ledger", b"x")),
    ]:
        file.write_bytes(bad)
        done = rig.cli("restore", "--replace", file, check=False)
        assert done.returncode == 1 and cause in done.stderr
        assert home_files() == before and not (rig.folder / "escaped").exists()


def test_an_excerpt_that_a_restore_drops_is_revoked(rig):
    card = rig.run("echo report")
    rig.cli("backup", "backup")
    record_id, cursor = rig.retain(card)["recordId"], rig.call("excerpts.list")["nextCursor"]
    rig.stop()
    rig.cli("restore", "--replace", "backup")
    feed = rig.call("excerpts.list", cursor=cursor)["items"]
    assert feed == [{"type": "revoked", "recordId": record_id}]
