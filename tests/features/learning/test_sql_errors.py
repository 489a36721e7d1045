import contextlib
import sqlite3

from tests.support.rig import eventually, refused


def test_a_refused_statement_blames_no_disk_and_is_logged(rig):
    rig.call("goals.list")
    with contextlib.closing(sqlite3.connect(rig.home.catalogue)) as db:
        db.execute("ALTER TABLE goals RENAME TO elsewhere")
        with refused("TASK_INTERNAL", "SQLite refused a statement (no such table: goals)"):
            rig.call("goals.list")
        assert "no such table: goals" in rig.home.log.read_text()
        db.execute("ALTER TABLE elsewhere RENAME TO goals")


def test_signals_that_cannot_be_stored_show_in_doctor_and_come_once_they_can(rig):
    rig.call("goals.list")
    with contextlib.closing(sqlite3.connect(rig.home.catalogue)) as db:
        db.execute("ALTER TABLE uses RENAME TO elsewhere")
        rig.run("exit 1")
        eventually(lambda: rig.call("goals.list") and rig.call("daemon.health")["failingJobs"])
        assert "reading tasks for signals" in rig.cli("doctor", check=False).stdout
        db.execute("ALTER TABLE elsewhere RENAME TO uses")
    assert [each["kind"] for each in rig.call("signals.list")["items"]] == ["failure"]
    assert rig.call("daemon.health")["failingJobs"] == []
