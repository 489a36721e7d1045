"""What a killed command was writing does not stay."""

import os
import signal
import subprocess
import sys

import httpx2
import pytest

from tests.support.learning import Project
from tests.support.lesson_files import PRINCIPLES, write_files
from tests.support.rig import eventually
from tests.support.scan import files_holding

# Runs the real program, and has it signal itself just before one file operation.
STRUCK = """
import os, pathlib, sys
from persona_tasks import drafts
from persona_tasks.__main__ import main

event, ending, number = sys.argv[1:4]
del sys.argv[1:4]
if "NOTES" in os.environ:  # in the user's own folder, another test could clear them first
    drafts.short_folder = lambda: pathlib.Path(os.environ["NOTES"])

def strike(name, arguments):
    if name == event and any(str(each).endswith(ending) for each in arguments):
        os.kill(os.getpid(), int(number))

sys.addaudithook(strike)
main()
"""


def struck(rig, ending, *arguments, event="os.rename", number=signal.SIGKILL, **more):
    command = [sys.executable, "-c", STRUCK, event, ending, str(int(number))]
    return subprocess.Popen([*command, "--home", rig.home.path, *arguments], **more)


def killed(rig, ending, *arguments, **more):
    assert struck(rig, ending, *arguments, **more).wait(120) == -signal.SIGKILL


@pytest.fixture
def out(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out"


@pytest.mark.parametrize(
    ("action", "arguments"), [("archive.backup", {}), ("lessons.export", {"format": "bundle"})]
)
def test_the_next_daemon_removes_what_a_killed_one_was_writing(rig, out, action, arguments):
    with struck(rig, "out/file", "serve") as daemon:
        try:
            eventually(rig.connection.running_daemon)
            rig.run("echo report")
            wire = httpx2.HTTPTransport(uds=str(rig.home.socket()))
            with httpx2.Client(transport=wire) as http, pytest.raises(httpx2.TransportError):
                body = {"path": str(out / "file"), **arguments}
                http.post(f"http://daemon/api/v1/{action}", json=body, timeout=60)
            assert daemon.wait(60) == -signal.SIGKILL
        finally:
            daemon.kill()
    assert files_holding("", out)
    rig.statuses()
    assert set(os.listdir(out)) <= {"file"} and files_holding("format", out) == []


def test_an_export_removes_a_killed_ones_draft_and_spares_one_in_progress(shared, out):
    task_id = shared.run("echo report")["taskId"]

    def export(name, **more):
        return struck(shared, name, "export", task_id, "-o", out / name, event="os.mkdir", **more)

    with export("paused", number=signal.SIGSTOP) as paused:
        try:
            os.waitid(os.P_PID, paused.pid, os.WSTOPPED)
            assert export("killed").wait(120) == -signal.SIGKILL
            assert len(os.listdir(out)) == 2
            shared.cli("export", task_id, "-o", out / "next")
        finally:
            paused.send_signal(signal.SIGCONT)
    assert (paused.returncode, sorted(os.listdir(out))) == (0, ["next", "paused"])
    assert os.listdir(out / "paused") == os.listdir(out / "next")


@pytest.mark.long
def test_a_killed_connect_or_doctor_leaves_nothing_after_the_next(rig, out):
    environment = {"PATH": os.defpath, "HOME": str(out), "TMPDIR": str(out)}
    environment["NOTES"] = str(rig.folder)
    killed(rig, "config.toml", "connect", "codex", env=environment)
    killed(rig, "/packs", "doctor", event="os.mkdir", env=environment)
    assert len(os.listdir(out)) == 2
    assert struck(rig, "", "doctor", event="none", env=environment).wait(120) >= 0
    assert list(out.rglob("*")) == [out / ".codex"]


@pytest.mark.parametrize(
    ("event", "ending"),
    [
        ("os.rename", "ledger"),
        ("sqlite3.connect", ".new?mode=rw"),
        ("os.rename", "catalogue.sqlite"),
    ],
)
@pytest.mark.long
def test_a_killed_salvage_loses_no_lesson_and_leaves_no_copy(rig, event, ending):
    lesson_id = Project(rig, rig.run("echo report")).accepted("Mind the canary.")
    rig.stop()
    before = set(os.listdir(rig.home.path))
    killed(rig, ending, "verify", "--salvage", event=event)
    rig.cli("verify")
    assert set(os.listdir(rig.home.path)) <= before
    assert rig.call("lessons.get", lessonId=lesson_id)["statement"] == "Mind the canary."


@pytest.mark.parametrize("event", ["os.rename", "open"])
def test_an_import_that_is_killed_leaves_no_task_and_can_be_repeated(rig, out, event):
    path = str(write_files(out, {"principles.md": PRINCIPLES}) / "principles.md")
    with struck(rig, ".pack", "serve", event=event) as daemon:
        try:
            eventually(rig.connection.running_daemon)
            wire = httpx2.HTTPTransport(uds=str(rig.home.socket()))
            with httpx2.Client(transport=wire) as http, pytest.raises(httpx2.TransportError):
                http.post("http://daemon/api/v1/lessons.import", json={"path": path}, timeout=60)
            assert daemon.wait(60) == -signal.SIGKILL
        finally:
            daemon.kill()
    assert (rig.statuses(), os.listdir(rig.home.packs)) == ({}, [])
    imported = rig.call("lessons.import", path=path)
    assert [entry["isNew"] for entry in imported["items"]] == [True, True]
    assert rig.statuses() == {imported["taskId"]: "completed"}
