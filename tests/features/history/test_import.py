"""Importing the agents' history: what a session becomes, and what a second import adds."""

import json
import os
import shutil

import pytest

from tests.support import history
from tests.support.history import (
    AGENTS,
    ANSWER,
    MODEL,
    START,
    Claude,
    Codex,
    Dsh,
    Gemini,
    Pi,
    encode,
    imported,
    outcomes,
    run_import,
)
from tests.support.rig import eventually, refused
from tests.support.scan import files_holding

each_agent = pytest.mark.parametrize("agent", AGENTS)


def tokens(card):
    return {name: (card["usage"] or {}).get(name, 0) for name in ANSWER}


def answers(count):
    return {name: each * count for name, each in ANSWER.items()}


def stored(rig, card):
    return rig.cli("export", card["taskId"], "--format", "raw").stdout.encode()


def said_by_a_person(rig, card):
    items = rig.call("tasks.timeline", taskId=card["taskId"])["items"]
    return [item["text"] for item in items if item["byPerson"]]


@each_agent
def test_a_session_is_one_task_that_grows_and_outlives_its_file(shared, tmp_path, agent):
    name = f"grows-{agent.agent}"
    session = agent(name).talk("Why is the total wrong?\nLook.", "It skips one.")
    path = session.write(session.place(tmp_path))
    assert outcomes(run_import(shared, tmp_path)) == {"imported": 1}
    first = imported(shared)[name]
    assert (first["title"], first["worker"], first["workspace"], first["model"]) == (
        "Why is the total wrong?",
        agent.agent,
        "/work/shop",
        MODEL,
    )
    assert (first["startedAt"], first["endedAt"], first["status"]) == (
        START,
        session.at,
        "completed",
    )
    assert (tokens(first), first["usage"]["costSource"]) == (answers(1), "price_table")
    assert outcomes(run_import(shared, tmp_path)) == {"unchanged": 1}

    session.talk("Mend it.", f"Mended by {agent.agent}.").name("Renamed")
    session.write(path)
    assert outcomes(run_import(shared, tmp_path)) == {"updated": 1}
    path.unlink()
    assert outcomes(run_import(shared, tmp_path)) == {}
    card = imported(shared)[name]
    assert (card["taskId"], card["title"], card["endedAt"]) == (
        first["taskId"],
        "Renamed",
        session.at,
    )
    assert (tokens(card), shared.report(card)) == (answers(2), f"Mended by {agent.agent}.")
    assert said_by_a_person(shared, card) == ["Why is the total wrong?\nLook.", "Mend it."]
    (hit,) = shared.search(f'"mended by {agent.agent}"')
    assert (hit["taskId"], hit["speaker"]) == (card["taskId"], "agent")
    within = {"taskId": card["taskId"]}
    assert [hit["kind"] for hit in shared.search("mended", kind="final_report", **within)] == [
        "final_report"
    ]
    assert shared.search("renamed", **within)
    if agent is not history.OpenCode:
        assert stored(shared, card) == encode(session.events)


def test_the_command_finds_the_usual_places_asks_first_and_only_reads(rig, tmp_path):
    user = tmp_path / "user"
    for agent in AGENTS:
        (session := agent("one").talk("Hello.", "Hi.")).write(session.place(user))
    before = {path: path.stat().st_mtime_ns for path in user.rglob("*") if path.is_file()}
    environment = {"HOME": str(user), "PATH": os.defpath}
    rig.statuses()
    declined = rig.cli("import", env=environment, input="n\n", check=False)
    assert "6 of 65,536 in maxImportTasks" in declined.stdout and imported(rig) == {}
    done = json.loads(rig.cli("import", "--yes", "--json", env=environment).stdout)
    assert done == dict.fromkeys(("updated", "unchanged", "skipped", "failed"), 0) | {
        "imported": 6,
        "problems": [],
    }
    assert {path: path.stat().st_mtime_ns for path in user.rglob("*") if path.is_file()} == before
    assert (rig.statuses(), rig.tool(action="list")["total"]) == ({}, 0)
    assert rig.cli("list", "--origin", "import").stdout.count("Hello.") == 6
    assert rig.call("signals.list")["items"] == []
    report = rig.call("usage.report", days=3660)
    assert (report["total"]["inputTokens"], report["todayCostUsd"]) == (6000, 0)
    assert rig.cli("verify").returncode == 0


@pytest.mark.parametrize("agent", AGENTS[:-1])
def test_a_subagent_links_to_its_parent_and_its_prompt_is_no_persons(shared, tmp_path, agent):
    parent = agent(f"parent-{agent.agent}", at=START + 10**6).talk("Delegate.", "Done.")
    child = agent(f"agent-{agent.agent}", parent=parent.id, at=parent.at + 1).talk("Look.", "Seen.")
    for each in (parent, child):
        each.write(each.place(tmp_path))
    assert outcomes(run_import(shared, tmp_path)) == {"imported": 2}
    cards = imported(shared)
    assert cards[child.id]["parentTaskId"] == cards[parent.id]["taskId"]
    assert said_by_a_person(shared, cards[child.id]) == []
    assert shared.forget(cards[parent.id]["taskId"])["revokedTaskCount"] == 2


@pytest.mark.parametrize("together", [True, False])
def test_what_a_fork_or_a_resumed_session_inherits_counts_once(shared, tmp_path, together):
    def named(name):
        return f"{name}-{together}"

    rollout, chat = (
        each(named(each.agent)).talk(named("Quokka?"), "Yes.") for each in (Codex, Claude)
    )
    fork = rollout.fork(named("fork")).talk("More.", "No.")
    resumed = Claude(named("resumed"), at=chat.at)
    resumed.events = [event | {"sessionId": resumed.id} for event in chat.events]
    stranger = Codex(named("stranger")).talk("Other.", "Yes.")  # with the same counts by chance
    for each in (rollout, chat, fork, resumed.talk("More.", "No."), stranger):
        os.utime(each.write(each.place(tmp_path)), (each.at / 1000,) * 2)
        if not together:
            run_import(shared, tmp_path)
    run_import(shared, tmp_path)
    cards = imported(shared)
    for each in (rollout, chat, fork, resumed, stranger):
        assert tokens(cards[each.id]) == answers(1), each.id
    assert len(shared.search(f'"{named("Quokka?")}"', worker="claude")) == 1


def test_a_copy_an_older_copy_and_a_rewritten_file_are_the_same_task(shared, tmp_path):
    session = Claude("copied").talk("One.", "Two.")
    session.write(tmp_path / "older.jsonl")
    session.talk("Three.", "Four.").write(tmp_path / "a/whole.jsonl")
    session.write(tmp_path / "b/whole.jsonl")
    assert outcomes(run_import(shared, tmp_path / "a", tmp_path / "b")) == {
        "imported": 1,
        "unchanged": 1,
    }
    assert outcomes(run_import(shared, tmp_path / "older.jsonl")) == {"unchanged": 1}
    whole = encode(session.talk("Five.", "Six.").events)
    del session.events[3:6]
    session.write(tmp_path / "a/whole.jsonl")
    assert outcomes(run_import(shared, tmp_path / "a")) == {"updated": 1}
    card = imported(shared)["copied"]
    assert (stored(shared, card), tokens(card)) == (whole, answers(3))
    namesake = Claude("copied").talk("Something else.").write(tmp_path / "c/whole.jsonl")
    assert outcomes(run_import(shared, namesake)) == {"imported": 1}


def test_bad_files_are_named_and_the_rest_is_imported(shared, tmp_path):
    cut = Claude("cut").talk("One.", "Two.", "Three.")
    whole = encode(cut.events)
    newer = Dsh("newer").talk("One.")
    newer.events[0]["version"] = 99
    newer.write(tmp_path / "newer.jsonl.zstd")
    Gemini("silent").write(tmp_path / "chats/silent.jsonl")
    saved = encode(Codex("saved").talk("One.", "Two.").events)
    files = {
        "cut.jsonl": whole[:-20],
        "saved.JSONL": b"\xef\xbb\xbf" + saved.replace(b"\n", b"\r\n\r\n"),
        "mixed.jsonl": encode([*Pi("mixed").events, *Codex("other").talk("A.", "B.").events]),
        "empty.jsonl": b"",
        "other.jsonl": b'{"a": 1}\n\xff\n',
        "wide.jsonl": saved.decode().encode("utf-16"),
        "opencode.db": b"no database" * 100,
        "README": b"It is not looked at.",
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    done = run_import(shared, tmp_path)
    causes = {os.path.basename(each["path"]): each["cause"] for each in done["problems"]}
    wanted = {"cut.jsonl": "cut short", "empty.jsonl": "empty", "other.jsonl": "no session"}
    wanted |= {"wide.jsonl": "UTF-16", "opencode.db": "OpenCode", "newer.jsonl.zstd": "version 99"}
    wanted |= {"silent.jsonl": "no conversation"}
    assert {name: words for name, words in wanted.items() if words in causes[name]} == wanted
    assert outcomes(done) == {"imported": 3, "skipped": 6}
    assert tokens(imported(shared)["saved"]) == answers(1)
    (tmp_path / "cut.jsonl").write_bytes(whole)
    assert run_import(shared, tmp_path)["updated"] == 1
    assert stored(shared, imported(shared)["cut"]) == whole


def test_an_earlier_gemini_session_in_one_object_is_read(shared, tmp_path):
    head, *messages = Gemini("whole").talk("One.", "Two.").events
    whole = head | {"lastUpdated": "", "messages": messages}
    (tmp_path / "session-1.json").write_text(json.dumps(whole, indent=2))
    assert outcomes(run_import(shared, tmp_path)) == {"imported": 1}
    assert tokens(imported(shared)["whole"]) == answers(1)


def test_imports_have_their_own_budgets(rig, tmp_path):
    rig.call("tasks.configureLimits", maxTasks=1, maxImportTasks=2, maxImportBytes=100_000)
    for number, text in enumerate(["x" * 200_000, "a", "b", "c"]):
        Claude(f"s{number}", at=START + number).talk(text).write(tmp_path / f"logs/{number}.jsonl")
    done = rig.cli("import", tmp_path / "logs", "--yes", check=False)
    assert "limits --max-import-tasks 4 --max-import-bytes 1MiB" in done.stdout
    assert (done.returncode, sorted(imported(rig))) == (1, ["s1", "s2"])
    assert "within maxImportBytes" in done.stdout and "within maxImportTasks" in done.stdout
    found = rig.tool()
    assert (found["usage"], found["importUsage"]["tasks"]) == ({"bytes": 0, "tasks": 0}, 2)
    assert [each["budget"] for each in found["warnings"]] == ["maxImportTasks"]
    assert rig.run("true")["status"] == "completed"
    rig.cli("limits", "--max-import-tasks", 4, "--max-import-bytes", "1MiB")
    assert outcomes(run_import(rig, tmp_path / "logs")) == {"imported": 2, "unchanged": 2}


def test_a_persona_sees_only_the_sessions_of_its_project(rig, tmp_path):
    (rig.workspace / ".git").mkdir()
    (rig.workspace / ".git/HEAD").touch()
    for name, folder in {"own": rig.workspace / "gone/src", "foreign": tmp_path / "else"}.items():
        Claude(name, folder).talk(f"The {name} wombat.", "Yes.").write(
            tmp_path / f"logs/{name}.jsonl"
        )
    run_import(rig, tmp_path / "logs")
    assert len(rig.search("wombat")) == 2
    own, foreign = (imported(rig)[name] for name in ("own", "foreign"))

    def seen():
        found = rig.tool(action="search", query="wombat")["hits"]
        listed = rig.tool(action="list", origin="import")["items"]
        return [sorted(each["taskId"] for each in part) for part in (found, listed)]

    assert seen() == [[own["taskId"]]] * 2
    assert (
        rig.tool(action="read", taskId=own["taskId"], documentId=own["resultDocumentId"])["text"]
        == "Yes."
    )
    where = {"taskId": foreign["taskId"], "documentId": foreign["resultDocumentId"]}
    for action in ("read", "retain", "status", "wait"):
        with refused("TASK_FORBIDDEN", "persona_reads_all_imports"):
            rig.tool(action=action, **where)
    cited = rig.learn("propose", kind="decision", title="T", statement="S", evidence=[where])
    assert "another project" in cited["message"]
    rig.configure(persona_reads_all_imports=True)
    rig.stop()
    eventually(lambda: seen() == [sorted([own["taskId"], foreign["taskId"]])] * 2)


def test_import_history_keeps_up_and_a_salvage_and_a_restore_keep_the_sessions(
    rig, tmp_path, monkeypatch
):
    session = Codex("kept").talk("One.", "Two.")
    session.write(session.place(tmp_path))
    monkeypatch.setenv("CODEX_HOME", str(tmp_path / ".codex"))
    for name in ("HOME", "XDG_DATA_HOME", "XDG_CONFIG_HOME"):
        monkeypatch.setenv(name, str(tmp_path / "nobody"))
    rig.configure(import_history=True)
    card = eventually(lambda: imported(rig).get("kept"))
    rig.cli("backup", tmp_path / "backup")
    rig.configure()
    rig.stop()
    rig.home.catalogue.unlink()
    rig.cli("verify", "--salvage", check=False)
    assert imported(rig) == {"kept": card}
    assert outcomes(run_import(rig, tmp_path / ".codex")) == {"unchanged": 1}
    rig.stop()
    shutil.rmtree(tmp_path / ".codex")
    rig.cli("restore", tmp_path / "backup", "--replace")
    assert imported(rig) == {"kept": card}


def test_a_key_is_redacted_and_stays_so_after_it_is_replaced(rig, tmp_path):
    rig.home.keys.write_text("SOME_KEY=c4n4ry-0123456789")
    session = Claude("keyed").talk("Use c4n4ry-0123456789.", "Yes.")
    run_import(rig, session.write(tmp_path / "logs/log.jsonl"))
    rig.home.keys.write_text("SOME_KEY=another-0123456789")
    run_import(rig, session.talk("More.", "No.").write(tmp_path / "logs/log.jsonl"))
    card = imported(rig)["keyed"]
    assert (card["title"], card["redactions"], card["capture"]["afterSeq"]) == (
        "Use [redacted:SOME_KEY].",
        1,
        6,
    )
    assert files_holding("c4n4ry", rig.home.path) == []


KILL = """
import os
from persona_tasks.{module} import {owner} as owner
original = owner.{method}
def dying(*arguments, **more):
    {before}
    os._exit(9)
owner.{method} = dying
"""


@pytest.mark.parametrize(
    ("module", "owner", "method", "before"),
    [
        ("archive.store", "Archive", "add_imported", "pass"),
        ("features.history.storing", "Batch", "_remember", "pass"),
        pytest.param(
            "archive.store",
            "Archive",
            "add_imported",
            "original(*arguments)",
            marks=pytest.mark.long,
        ),
        pytest.param(
            "archive.task", "TaskArchive", "_append", "original(*arguments)", marks=pytest.mark.long
        ),
    ],
)
def test_a_kill_leaves_no_half_task_and_the_next_import_goes_on(
    rig, tmp_path, module, owner, method, before
):
    logs, old = tmp_path / "logs", Claude("old").talk("One.", "Two.")
    run_import(rig, old.write(logs / "old.jsonl"))
    rig.stop()
    old.talk("Three.", "Four.").write(logs / "old.jsonl")
    new = Codex("new").talk("One.", "Two.")
    new.write(logs / "new.jsonl")
    with rig.serving(
        KILL.format(module=module, owner=owner, method=method, before=before)
    ) as daemon:
        rig.call("import.start", paths=[str(logs)])
        assert daemon.wait(30) == 9
    if card := imported(rig).get("new"):
        assert (card["status"], stored(rig, card)) == ("completed", encode(new.events))
    run_import(rig, logs)
    cards = imported(rig)
    for session, count in ((old, 2), (new, 1)):
        assert (stored(rig, cards[session.id]), tokens(cards[session.id])) == (
            encode(session.events),
            answers(count),
        )
    assert (len(os.listdir(rig.home.packs)), rig.cli("verify").returncode) == (2, 0)
