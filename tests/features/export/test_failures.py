"""An export that cannot finish leaves nothing, and says why."""

import os
import random
import subprocess

import httpx2
import psutil
import pytest

from persona_tasks.features.export.formats import FORMATS
from persona_tasks.features.export.saving import save_file, save_folder
from persona_tasks.features.export.source import ExportedTask
from tests.support.exports import checked_manifest, export_command
from tests.support.rig import eventually, refused
from tests.support.scan import files_holding


def save(source, name, target):
    if name == "folder":
        save_folder(source, target)
    else:
        save_file(source, FORMATS[name], target)


@pytest.fixture(scope="module")
def large(shared):
    card = shared.run("true")
    shared.snapshot(card, "large", bytes(60 * 2**20))
    return card["taskId"]


def test_a_wrong_target_is_refused_and_left_alone(shared, tmp_path):
    task_id = shared.run("true")["taskId"]
    (tmp_path / "empty").mkdir()
    (tmp_path / "dangling").symlink_to("nowhere")
    (tmp_path / "link").symlink_to(shared.home.scratch)
    for arguments, reason in [
        (["-o", "empty"], "exists"),
        (["--raw", "-o", "dangling"], "exists"),
        (["-o", "link/out"], "inside the home"),
        (["-o", "missing/out"], "no folder"),
        (["--raw", "-o", "out.zip"], "raw and zip"),
        (["--format", "folder", "-o", "-"], "cannot be printed"),
    ]:
        done = shared.cli("export", task_id, *arguments, check=False, cwd=tmp_path)
        assert done.returncode == 1 and reason in done.stderr
    assert sorted(os.listdir(tmp_path)) == ["dangling", "empty", "link"]


@pytest.mark.parametrize("name", ["folder", "zip"])
def test_what_appears_meanwhile_is_not_replaced(shared, tmp_path, name):
    source, target = ExportedTask(shared.call, shared.run("true")["taskId"]), tmp_path / "out"
    target.mkdir() if name == "folder" else target.write_text("mine")
    with refused("TASK_INVALID", "exists"):
        save(source, name, target)
    assert list(tmp_path.rglob("*")) == [target]
    assert target.is_dir() or target.read_text() == "mine"


@pytest.mark.parametrize("name", ["folder", *FORMATS])
def test_a_forget_after_the_last_read_still_aborts(shared, tmp_path, name):
    task_id, calls, last_read = shared.run("echo export-secret")["taskId"], [], None

    def call(action, **arguments):
        reply = shared.call(action, arguments)
        calls.append(action)
        if len(calls) == last_read:
            shared.forget(task_id)
        return reply

    save(ExportedTask(call, task_id), name, tmp_path / "rehearsal")
    last_read = max(n for n, action in enumerate(calls, 1) if action.startswith("tasks.read"))
    calls.clear()
    with refused("TASK_SOURCE_REVOKED"):
        save(ExportedTask(call, task_id), name, tmp_path / "out")
    assert os.listdir(tmp_path) == ["rehearsal"]
    assert files_holding("export-secret", shared.home.path) == []


def test_a_terminated_export_removes_its_draft(shared, tmp_path, large):
    daemon = psutil.Process(shared.daemon_pid)
    with subprocess.Popen(export_command(shared, large), cwd=tmp_path) as process:
        eventually(lambda: os.listdir(tmp_path))
        daemon.suspend()  # so that the export cannot finish first
        try:
            process.terminate()
            assert process.wait() == 143
        finally:
            daemon.resume()
    assert os.listdir(tmp_path) == []


def test_a_forget_breaks_off_a_download(shared, large):
    with shared.http().stream("GET", f"/tasks/{large}/export/zip") as reply:
        pieces = reply.iter_bytes()
        next(pieces)
        shared.forget(large)
        with pytest.raises(httpx2.RemoteProtocolError):
            list(pieces)
    assert shared.http().get(f"/tasks/{large}/export/zip").status_code == 410


def test_damage_is_named(rig):
    card, out = rig.run("echo report"), rig.workspace / "out"
    task_id, pack = card["taskId"], rig.home.pack(card["taskId"])
    document_id = rig.snapshot(card, "data", random.Random(1).randbytes(200_000)).split("/")[-1]
    with pack.open("r+b") as file:
        file.seek(150_000)
        file.write(b"wrong")
    done = rig.cli("export", task_id, "-o", out, check=False)
    assert done.returncode == 1 and f"{document_id} fails its SHA-256" in done.stderr
    assert os.listdir(rig.workspace) == ["data"]
    page = rig.http().get(f"/tasks/{task_id}/export/zip")
    assert page.status_code == 409 and document_id in page.text
    assert rig.http().get(f"/tasks/{task_id}/export/raw").content == b"report\n"

    rig.stop()
    os.truncate(pack, 100_000)
    assert "is damaged" in rig.cli("export", task_id, "-o", out).stderr
    manifest = checked_manifest(out)
    assert not manifest["complete"] and "is damaged" in manifest["incompleteBecause"]
