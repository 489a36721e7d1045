import contextlib
import sqlite3

import pytest

from tests.support.learning import ALWAYS, Project, code, quoted_lines

ECHO = {"echo": {"driver": "command", "command": ["cat"]}}


@pytest.mark.long
def test_the_owners_settings_decide_what_is_accepted_shown_and_offered(rig):
    def restart(**learning):
        rig.configure(ECHO, learning=learning)
        rig.stop()

    trusted = Project(rig)
    rig.configure(ECHO, learning={"owner_speaks": True, "auto_accept": [str(trusted.folder)]})
    trusted.source = rig.run("echo seen")
    other = Project(rig, trusted.source)
    finding = trusted.try_propose("Bison roam.")
    assert (finding["lifecycle"], trusted.lesson(finding["lessonId"])["reviewedBy"]) == (
        "current",
        "rule",
    )
    hearsay = {"evidence": [{"kind": "log", "ref": "somewhere"}]}
    for project, more in (
        (other, {}),
        (trusted, ALWAYS),
        (trusted, {"kind": "decision"}),
        (trusted, hearsay),
    ):
        assert project.try_propose("Elk roam.", **more)["lifecycle"] == "proposed"
    (told,) = quoted_lines(other.hook("message", "Remember: answer in French.")["context"])
    assert (told["statement"], told["group"]) == ("answer in French.", "constraints")

    def briefed():
        return (
            rig.report(trusted.delegate("bison", worker="echo", doneWhen="Done.")).strip()
            != "bison"
        )

    with contextlib.closing(sqlite3.connect(rig.home.catalogue)) as db:
        db.execute("ALTER TABLE lesson_words RENAME TO broken")
        card = trusted.delegate("bison", worker="echo", doneWhen="Done.")
        assert card["status"] == "completed" and card["recallFailed"]
        assert trusted.ring("bison")["recallFailed"]
        db.execute("ALTER TABLE broken RENAME TO lesson_words")

    restart(playbook="shadow")
    assert (briefed(), trusted.recall("bison"), other.hook("compacted")["context"]) == (
        False,
        {},
        "",
    )
    stats = trusted.lesson(finding["lessonId"])["stats"]
    assert (stats["shown"], stats["shadowed"]) == (0, 2)

    restart(playbook="off")
    assert (briefed(), trusted.recall("bison")) == (False, {})
    assert trusted.lesson(finding["lessonId"])["stats"] == stats
    assert rig.call("lessons.recall", query="bison", project=str(trusted.folder))["lessons"]

    restart(enabled=False)
    assert not briefed() and trusted.hook("message", "No, wrong.")["context"] == ""
    assert trusted.delegate("exit 1")["status"] == "failed" and trusted.signals() == []
    assert code(trusted.learn("recall")) == "TASK_FORBIDDEN"
    with rig.persona() as persona:
        tools = persona.tools()
    assert [tool.name for tool in tools] == ["persona_task", "memory_forget"]
    assert "doneWhen" not in tools[0].input_schema["properties"]
