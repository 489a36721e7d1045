"""Import and export through the daemon."""

import json
import os
import uuid

import pytest

from tests.support.learning import Project, cite, ok
from tests.support.lesson_files import PATTERNS, PRINCIPLES, SKILL, write_files
from tests.support.rig import refused
from tests.support.scan import files_holding

THIRD = "\n### P013: Name the zone\nwhy: Clocks differ.\ngeneralize: Say units.\n---\nUse UTC.\n"


class Owner(Project):
    def take(self, path, **more):
        return self.rig.call("lessons.import", path=path, project=self.folder, **more)

    def take_text(self, text, name="principles.md", **more):
        return self.take(write_files(self.folder / "in", {name: text}) / name, **more)

    def give(self, name, form, **more):
        where = {} if form == "bundle" else {"project": self.folder}
        self.rig.call("lessons.export", where | more, path=self.folder / name, format=form)
        return self.folder / name

    def add(self, statement, **more):
        fields = {"kind": "diagnosis", "title": "A title", "project": self.folder} | more
        return self.rig.call("lessons.add", fields, statement=statement)["lessonId"]

    def accept(self, *lesson_ids):
        self.rig.call("lessons.accept", lessonIds=lesson_ids)

    def totals(self):
        lessons = self.rig.call("lessons.health")["statistics"]["lessons"]
        return sum(lessons.values()), self.rig.call("tasks.list")["total"]


@pytest.fixture
def owner(shared):
    return Owner(shared)


def ids_of(found):
    return [each["lessonId"] for each in found["items"]]


def news(found):
    return [each["isNew"] for each in found["items"]]


def test_each_imported_lesson_is_a_proposal_that_cites_its_own_range(owner, shared):
    text = "\ufeff" + PRINCIPLES.replace("\n", "\r\n")
    files = {"principles.md": text, "patterns/debug.md": PATTERNS, "patterns/index.md": "## a\nb"}
    folder = write_files(owner.folder / "evo", files | {"SKILL.md": SKILL})
    before, preview = owner.totals(), owner.take(folder, preview=True)
    assert (owner.totals(), preview["taskId"], ids_of(preview)) == (before, None, [None] * 3)
    found = owner.take(folder, expectedSha256=preview["sha256"])
    assert [each["missing"] for each in found["items"]] == [[], ["why"], []]
    first, second, pattern = map(owner.lesson, ids_of(found))
    for each, belief in ((first, "not_applicable"), (pattern, "unassessed")):
        assert (each["lifecycle"], each["author"], each["belief"]) == ("proposed", "import", belief)
        assert (each["scopeId"], each["sources"]) == (str(owner.folder), [found["taskId"]])
    (cited,) = second["evidence"]
    assert (cited["integrity"], cited["quote"]) == ("intact", text[text.index("### P012") : -2])
    card = shared.client.wait(found["taskId"])
    assert (card["origin"], card["status"]) == ("learning", "completed")
    assert shared.content(card, cited["documentId"]) == text.encode()
    assert shared.search("lock file", taskId=card["taskId"])
    assert shared.call("archive.verify")["findings"] == []
    with refused("LEARN_INVALID_ARGUMENT", "needs why"):
        owner.accept(second["lessonId"])


def test_importing_again_adds_only_what_is_new(owner, shared):
    first, second = ids_of(owner.take_text(PRINCIPLES))
    shared.call("lessons.revise", lessonId=second, why="Tapes rot.", statement="Restore weekly.")
    shared.call("lessons.reject", lessonIds=[first])
    before, again = owner.totals(), owner.take_text(PRINCIPLES.replace("\n", "\r\n\r\n"))
    assert (ids_of(again), again["taskId"], owner.totals()) == ([first, second], None, before)
    assert news(owner.take_text(PRINCIPLES + THIRD + THIRD)) == [False, False, True, False]
    assert news(Owner(shared).take_text(PRINCIPLES)) == [True, True]


def test_an_export_comes_back_as_known_and_an_edit_of_it_as_a_successor(owner):
    imported = ids_of(owner.take_text(PRINCIPLES))[0]
    owner.accept(imported)
    own = owner.add("One\n---\n## Two\ncontext: no\n---\nThree", context="On Fridays", steps="a\nb")
    folder = owner.give("out", "evo-memory")
    text = (folder / "principles.md").read_text()
    assert "### P007: Pin" in text and "\nreviewer: the night shift\n" in text
    assert "P012" not in text  # it is only a proposal
    assert "- A title: On Fridays" in (folder / "patterns/index.md").read_text()
    again = owner.rig.call("lessons.import", path=folder)
    assert (ids_of(again), again["taskId"]) == ([imported, own], None)

    (folder / "principles.md").write_text(text.replace("the lock file", "both lock files"))
    edit = owner.rig.call("lessons.import", path=folder)["items"][0]
    assert edit["supersedes"] == imported and owner.lesson(imported)["lifecycle"] == "current"
    assert owner.lesson(edit["lessonId"])["scopeId"] == str(owner.folder)
    assert news(owner.rig.call("lessons.import", path=folder)) == [False, False]
    owner.accept(edit["lessonId"])
    assert owner.lesson(imported)["lifecycle"] == "superseded"


def test_forgetting_the_import_erases_its_lessons_and_bars_only_their_ids(owner, shared):
    secret = uuid.uuid4().hex
    text = PRINCIPLES.replace("lock file", secret)
    found = owner.take_text(text)
    owner.accept(ids_of(found)[0])
    exported = owner.give("out", "evo-memory")
    later = owner.take_text(text + THIRD)
    receipt = shared.forget(found["taskId"])
    assert receipt["erasedLessonIds"] == sorted(ids_of(found))
    assert receipt["exposedTaskIds"] == [later["taskId"]]
    shared.forget(found["taskId"], includeExposed=True)
    with refused("LEARN_FORGOTTEN", "principles.md, line 3", ids_of(found)[0]):
        owner.take(exported)
    assert files_holding(secret, shared.home.path) == []
    anew = owner.take_text(text)
    assert news(anew) == [True, True] and not set(ids_of(anew)) & set(ids_of(found))


def test_a_meta_line_sets_no_state(owner):
    claims = {"lifecycle": "current", "author": "owner", "belief": "supported", "kind": "diagnosis"}
    claims |= {"reviewedBy": "owner", "goalId": "goal-1", "scope": "project", "project": "/"}
    text = THIRD.replace("---", f"lifecycle: current\nmeta: {json.dumps(claims)}\n---")
    lesson = owner.lesson(ids_of(owner.take_text(text))[0])
    states = [lesson[name] for name in ("lifecycle", "author", "belief", "reviewedBy", "goalId")]
    assert states == ["proposed", "import", "unassessed", None, None]
    assert (lesson["kind"], lesson["scopeId"]) == ("diagnosis", str(owner.folder))


def test_a_skills_other_files_are_archived_and_never_run(owner, shared):
    mark = owner.folder / "ran"
    files = {"SKILL.md": SKILL, "scripts/tidy.sh": f"#!/bin/sh\ntouch {mark}", "a.png": b"\xff\0"}
    folder = write_files(owner.folder / "tidy-logs", files | {".env": "KEY=1"})
    (folder / "scripts/tidy.sh").chmod(0o755)
    (folder / "outside").symlink_to(write_files(owner.folder, {"private": "x"}) / "private")
    found = owner.take(folder)
    documents = shared.call("tasks.files", taskId=found["taskId"])["items"][1:]
    assert {each["sourcePath"] for each in documents} == files.keys()
    assert len(found["notes"]) == 2 and not mark.exists()
    owner.accept(*ids_of(found))
    owner.add("Keep a week of logs.", kind="procedure", steps="Delete the rest.")
    for name, more in (("tidy-logs", {"lessonIds": ids_of(found)}), ("both", {})):
        assert news(owner.take(owner.give(f"out/{name}", "skill", **more))) == [False]
    both = owner.folder / "out/both/SKILL.md"
    assert "## tidy-logs (untested)" in both.read_text() and "Delete the rest." in both.read_text()
    both.write_text(both.read_text() + "\nAnd compress them.\n")
    assert news(owner.take(both)) == [True]
    with refused("LEARN_INVALID_ARGUMENT", "lowercase"):
        owner.give("My Skill", "skill")


def test_a_bundle_holds_everything_and_arrives_elsewhere_as_proposals(owner, shared, rig):
    owner.source = shared.run("echo 'The port was taken.'")
    kept, linked = owner.accepted("Ports 端口 collide."), owner.add("Ask for port zero.")
    refuted = owner.add("The firewall did it.")
    revise = {"reason": "Tested.", "op": "link", "link": "related_to", "otherLessonId": kept}
    shared.call("lessons.revise", revise, lessonId=linked)
    shared.call("lessons.revise", lessonId=refuted, op="refute", reason="It was off.")
    ok(owner.revise(kept, "assess", belief="provisional"))
    goal_id = owner.goal("open", title="Serve")["goalId"]
    ring_id = owner.ring("Ports collide", goalId=goal_id)["ringId"]
    ok(owner.close(ring_id, adoptedLessonIds=[kept]))
    ok(owner.goal("close", goalId=goal_id, summary="Served."))
    ok(owner.learn("signal", kind="failure", summary="No port.", evidence=[cite(owner.source)]))

    path = owner.give("all.json", "bundle")
    bundle = json.loads(path.read_text())
    assert bundle["version"] == 1 and len(bundle) == 11 and all(bundle.values())
    assert "The port was taken." not in path.read_text()
    assert "The port was taken." in owner.give("quoted.json", "bundle", excerpts=True).read_text()
    assert not any(news(shared.call("lessons.import", path=path)))
    folder = owner.give("out", "evo-memory")
    assert "firewall" not in (folder / "patterns/general.md").read_text()
    assert json.loads((folder / "pending.jsonl").read_text())["summary"] == "No port."
    assert f'"user":"{ring_id}"' in (folder / "stats/citation-log.jsonl").read_text()
    assert json.loads((folder / "summary.json").read_text())["adopted"] == 1

    path.write_text(json.dumps(bundle, indent=2, ensure_ascii=False))
    found = rig.call("lessons.import", path=path)
    assert refuted not in ids_of(found) and "would apply everywhere" in found["notes"][-1]
    lesson = rig.call("lessons.get", lessonId=linked)
    assert (lesson["lifecycle"], lesson["author"]) == ("proposed", "import")
    assert lesson["links"] == [{"lessonId": linked, "link": "related_to", "otherLessonId": kept}]
    lesson = rig.call("lessons.get", lessonId=kept)
    assert (lesson["belief"], lesson["stats"]["adopted"]) == ("unassessed", 0)
    assert f'"lessonId": "{kept}"' in lesson["evidence"][0]["quote"]
    assert rig.call("lessons.import", path=path)["taskId"] is None


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.json", '{"format": "persona-tasks-lessons", "version": 2}', "Upgrade"),
        ("a.json", '{"lessons": []}', "no bundle"),
        ("a.json", '{\n"format":\n oops}', "line 3"),
        ("a.json", '{"format": "persona-tasks-lessons", "version": 1, "lessons": [5]}', "object"),
        ("a.md", "Just notes.", "no lesson"),
        ("a.md", PRINCIPLES.encode("utf-16"), "UTF-8"),
        ("a.md", "\n" * 250_001, "250,000 lines"),
        ("a.md", 2 * THIRD.replace("---", f"id: lesson-{'0' * 32}\n---"), "line 9: a.md, line 2"),
    ],
    ids=range(8),
)
def test_a_wrong_file_is_refused_with_its_cause(owner, name, content, cause):
    with refused("LEARN_INVALID_ARGUMENT", cause):
        owner.take_text(content, name)


def test_a_refused_import_leaves_nothing(owner, shared):
    before = owner.totals()
    files = {"principles.md": PRINCIPLES, "patterns/other.md": "## Broken\nNo rule."}
    with refused("LEARN_INVALID_ARGUMENT", "patterns/other.md, line 2"):
        owner.take(write_files(owner.folder / "evo", files))
    preview = owner.take_text(PRINCIPLES, preview=True)
    with refused("LEARN_VERSION_CONFLICT"):
        owner.take_text(PRINCIPLES + THIRD, expectedSha256=preview["sha256"])
    os.truncate(owner.folder / "in/principles.md", 2**36)
    with refused("LEARN_INVALID_ARGUMENT", "32 MiB"):
        owner.take(owner.folder / "in")
    os.mkfifo(owner.folder / "pipe.md")
    for path in (owner.folder / "pipe.md", shared.home.config):
        with refused("LEARN_INVALID_ARGUMENT", "regular file"):
            owner.take(path)
    assert owner.totals() == before


def test_an_import_that_a_budget_stops_leaves_no_lesson_and_no_text(owner, shared):
    secret, lessons = uuid.uuid4().hex, owner.totals()[0]
    files = {"SKILL.md": SKILL + secret, "large.bin": bytes(2**20 + 1)}
    shared.call("tasks.configureLimits", maxDocumentBytes=2**20)
    with refused("TASK_DOCUMENT_CAPACITY"):
        owner.take(write_files(owner.folder / "tidy-logs", files))
    assert owner.totals()[0] == lessons and files_holding(secret, shared.home.path) == []


def test_an_export_replaces_a_file_only_by_force(owner, shared):
    folder = write_files(owner.folder / "out", {"patterns/debug.md": "Mine.", "notes.md": "Too."})
    with refused("LEARN_INVALID_ARGUMENT", "debug.md exists", "--force"):
        owner.give("out", "evo-memory")
    assert sorted(path.name for path in folder.rglob("*")) == ["debug.md", "notes.md", "patterns"]
    owner.give("out", "evo-memory", force=True)
    assert (folder / "patterns/debug.md").read_text() == "# Patterns: debug\n"
    assert (folder / "notes.md").read_text() == "Too."
    with refused("LEARN_INVALID_ARGUMENT", "home folder"):
        shared.call("lessons.export", path=shared.home.config, format="bundle", force=True)


def test_files_are_out_of_reach_over_tcp(owner, shared):
    path = str(owner.folder / "all.json")
    with shared.http() as web:
        for action, more in (("export", {"format": "bundle"}), ("import", {})):
            reply = web.post(f"/api/v1/lessons.{action}", json={"path": path, **more})
            assert reply.status_code in (403, 404)
    assert not os.path.exists(path)
