import contextlib
import json
import sqlite3
import subprocess

import pytest

from tests.support.rig import caller, eventually, ref, refused


def verify(rig, *options):
    done = rig.cli("verify", "--json", *options, check=False)
    found = json.loads(done.stdout)
    assert done.returncode == (1 if found.get("findings", True) else 0)
    return found


def flip(path, offset):
    data = bytearray(path.read_bytes())
    data[offset] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize("daemon_runs", [True, False])
def test_verify_names_the_task_and_document_of_a_flipped_byte(rig, daemon_runs):
    rig.run("echo other")
    task_id = rig.run("head -c 200000 /dev/urandom > big")["taskId"]
    document = rig.call("tasks.archiveFile", taskId=task_id, path="big")["document"]
    if not daemon_runs:
        rig.stop()
    assert verify(rig)["findings"] == []
    flip(rig.home.pack(task_id), 100_000)
    (finding,) = verify(rig)["findings"]
    assert (finding["taskId"], finding["documentId"]) == (task_id, document["documentId"])
    assert bool(rig.connection.running_daemon()) is daemon_runs


@pytest.mark.long
def test_every_byte_of_a_pack_and_the_ledger_is_checked(rig):
    task_id = rig.run("echo hello")["taskId"]
    rig.forget(rig.run("true")["taskId"])
    for path in (rig.home.pack(task_id), rig.home.ledger):
        for offset in range(0, path.stat().st_size, 3):
            flip(path, offset)
            assert rig.call("archive.verify")["findings"], (path.name, offset)
            flip(path, offset)
    assert rig.call("archive.verify")["findings"] == []


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE tasks SET event_count = 9 WHERE status != 'revoked'",
        "UPDATE totals SET used_bytes = 1",
        "DELETE FROM derived_from",
        "DELETE FROM tombstones",
        "DELETE FROM excerpts",
    ],
)
@pytest.mark.long
def test_a_wrong_catalogue_is_found_and_salvaged(rig, statement):
    rig.retain(rig.delegate("echo kept", caller("chat", "m1")))
    rig.forget(rig.run("true")["taskId"])
    rig.stop()
    with contextlib.closing(sqlite3.connect(rig.home.catalogue)) as db, db:
        db.execute(statement)
    assert verify(rig)["findings"]
    assert verify(rig, "--salvage")["findings"] == []


def test_a_salvaged_catalogue_forgets_by_message_and_refuses_a_replay(rig):
    who, forgotten_who = caller("chat", "m1"), caller("chat", "m2")
    card = rig.delegate("echo x >> starts; echo kept", who)
    kept = rig.retain(card)
    rig.forget(rig.delegate("true", forgotten_who)["taskId"])
    running = rig.start("echo busy; while [ ! -e go ]; do sleep 0.05; done")
    rig.wait_for_event(running, "busy")
    before = rig.statuses()
    rig.stop(keep_workers=True)
    rig.home.catalogue.write_bytes(b"not a database" * 100)
    with refused("TASK_STORAGE", "verify --salvage"):
        rig.statuses()

    found = verify(rig, "--salvage")
    assert found["findings"] == [] and any("budgets" in each for each in found["notRecovered"])
    eventually(lambda: rig.statuses() == before)
    assert rig.delegate("echo x >> starts; echo kept", who)["taskId"] == card["taskId"]
    assert rig.tool(forgotten_who, action="create", prompt="true")["status"] == "revoked"
    assert (rig.workspace / "starts").read_text() == "x\n"
    receipt = rig.forget(sourceRefs=[ref("chat", "m1")])
    assert receipt["revokedRecordIds"] == [kept["recordId"]]


@pytest.mark.parametrize("damage", ["flip", "truncate", "delete"])
@pytest.mark.long
def test_a_damaged_ledger_stops_the_daemon_until_it_is_salvaged(rig, damage):
    task_id = rig.run("true")["taskId"]
    pack = rig.home.pack(task_id).read_bytes()
    rig.forget(task_id)
    rig.stop()
    rig.home.pack(task_id).write_bytes(pack)
    if damage == "flip":
        flip(rig.home.ledger, -5)
    elif damage == "truncate":
        rig.home.ledger.write_bytes(rig.home.ledger.read_bytes()[:40])
    else:
        rig.home.ledger.unlink()
    with refused("TASK_STORAGE", "forgotten.ledger", "verify --salvage"):
        rig.statuses()
    assert verify(rig, "--salvage")["findings"] == []
    assert rig.statuses() == {task_id: "revoked"} and not rig.home.pack(task_id).exists()


def test_salvage_refuses_when_a_forget_is_lost_from_both_ledger_and_catalogue(rig):
    rig.forget(rig.run("true")["taskId"])
    rig.stop()
    flip(rig.home.ledger, -5)
    rig.home.catalogue.unlink()
    assert "lost a forget" in verify(rig, "--salvage")["message"]


def test_salvage_refuses_an_emptied_ledger_that_no_catalogue_can_replace(rig):
    rig.forget(rig.run("true")["taskId"])
    rig.stop()
    for path in (rig.home.ledger, rig.home.catalogue):
        path.write_bytes(b"")
    assert "lost a forget" in verify(rig, "--salvage")["message"]
    rig.home.ledger.unlink()
    assert "ledger was missing" in str(verify(rig, "--salvage")["notRecovered"])


def test_after_salvage_a_lost_pack_still_leads_to_what_came_from_it(rig):
    lost = rig.delegate("echo lost")
    record_id = rig.retain(lost)["recordId"]
    rig.delegate("true", caller("chat", sourceRecordIds=[record_id]))
    rig.stop()
    rig.home.pack(lost["taskId"]).unlink()
    verify(rig, "--salvage")
    receipt = rig.forget(lost["taskId"])
    assert (receipt["revokedTaskCount"], receipt["revokedRecordIds"]) == (2, [record_id])


def test_a_pack_from_a_backup_mends_a_damaged_one(rig):
    card = rig.run("echo report")
    rig.cli("backup", "good")
    good, record_id = (rig.workspace / "good").read_bytes(), rig.retain(card)["recordId"]
    rig.stop()
    flip(rig.home.pack(card["taskId"]), 100)
    assert "good.damaged" in rig.cli("backup", "good", check=False).stdout
    assert (rig.workspace / "good").read_bytes() == good

    member = f"packs/{card['taskId']}.pack"
    subprocess.run(["tar", "-xf", rig.workspace / "good", "-C", rig.home.path, member], check=True)
    found = verify(rig, "--salvage")
    assert found["findings"] == [] and "lacks its latest" in found["notRecovered"][0]
    assert rig.call("excerpts.list")["items"] == [{"type": "revoked", "recordId": record_id}]
    rig.retain(card)
    assert rig.call("excerpts.list")["items"][0]["text"] == "report\n"
