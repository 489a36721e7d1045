"""What the server sends, without a browser."""

import html
import re
from types import SimpleNamespace

import pytest

from persona_tasks.contract.forgetting import Unfinished
from persona_tasks.features.learning.contract import terms
from persona_tasks.owner_ui.rendering import environment, translations
from tests.support.rig import caller


def test_every_phrase_has_a_chinese_one_with_the_same_blanks():
    english, chinese, used = environment("en"), translations("zh_Hans"), set()
    for name in english.list_templates():
        for _, _, forms in english.extract_translations(
            english.loader.get_source(english, name)[0]
        ):
            used.add(forms if isinstance(forms, str) else forms[0])
    assert used == chinese.keys()
    for phrase, translated in chinese.items():
        assert set(re.findall(r"%\(\w+\)", phrase)) == set(re.findall(r"%\(\w+\)", translated))


def test_every_term_of_learning_has_a_name():
    words = environment("en").get_template("learning/words.html").module
    for names, vocabulary in [
        (words.tracks, terms.Track),
        (words.kinds, terms.LessonKind),
        (words.beliefs, terms.Belief),
        (words.lifecycles, terms.Lifecycle),
        (words.loads, terms.Load),
        (words.scopes, terms.Scope),
        (words.authors, terms.Author),
        (words.evidence_kinds, terms.EvidenceKind),
        (words.stances, terms.Stance),
        (words.relations, terms.Relation),
        (words.integrities, terms.Integrity),
        (words.links, terms.LinkType),
        (words.operations, terms.Operation),
        (words.events, terms.EventType),
        (words.ring_states, terms.RingState),
        (words.alignments, terms.Alignment),
        (words.signal_kinds, terms.SignalKind),
        (words.signal_states, terms.SignalState),
        (words.signal_origins, terms.SignalOrigin),
        (words.targets, terms.Target),
        (words.causes, terms.Cause),
        (words.jobs, terms.DistilMode),
    ]:
        assert names.keys() == set(vocabulary)


def test_a_receipt_explains_that_compaction_is_due():
    left = [Unfinished(None, "COMPACTION_DUE")]
    receipt = SimpleNamespace(local_cleanup_complete=False, cleanup=left)
    shown = environment("en").get_template("parts.html").module.cleanup(receipt)
    assert "has yet to be rewritten" in shown and "None" not in shown


def test_the_pages_on_learning_open_before_anything_is_learned(shared):
    web = shared.http()
    for path in ("/inbox", "/lessons", "/lessons/new", "/goals", "/rings", "/signals", "/health"):
        assert web.get(path).status_code == 200, path
    reply = web.post("/inbox", data={"distil": "full"})
    assert reply.status_code == 400 and "Distilling needs" in reply.text


@pytest.mark.parametrize("line", ["项目😀 {}\n", "{}" + "x" * 2500 + "\n", "{}😀"])
def test_the_pages_of_a_text_rejoin_to_it(shared, line):
    text = "".join(line.format(number) for number in range(9000))[:50_000]
    path, web = shared.snapshot(shared.run("true"), "long.txt", text.encode()), shared.http()
    pages = [web.get(path, params={"page": number}).text for number in (1, 2, 3)]
    assert "Page 3 of 3" in pages[-1]
    shown = [re.search(r'<pre id="content"[^>]*>(.*?)</pre>', page, re.S)[1] for page in pages]
    assert html.unescape("".join(shown)) == text
    marked = web.get(path, params={"from": 32_001, "to": 32_003}).text
    assert f'<mark id="marked">{text[32_001:32_003]}</mark>' in marked


@pytest.mark.parametrize(
    ("field", "typed"),
    [("maxTasks", "many"), ("maxTaskBytes", "<b>big"), ("maxArchiveBytes", "1 KiB")],
)
def test_a_bad_limit_keeps_what_was_typed_and_names_its_field(shared, field, typed):
    before = shared.call("tasks.inspect")["limits"]
    reply = shared.http().post("/storage", data={"maxDocumentBytes": "3 mib", field: typed})
    assert reply.status_code == 400 and 'value="3 mib"' in reply.text
    wrong = re.findall(r'name="(\w+)" value="([^"]*)"[^>]*aria-invalid', reply.text)
    assert wrong == [(field, html.escape(typed))]
    assert shared.call("tasks.inspect")["limits"] == before


def test_a_bad_snapshot_path_is_kept_and_explained(shared):
    reply = shared.http().post(
        f"/tasks/{shared.run('true')['taskId']}/snapshot", data={"path": "../x"}
    )
    assert reply.status_code == 400 and 'value="../x"' in reply.text and "leads out" in reply.text


def test_forget_takes_only_what_was_previewed_and_confirmed(shared):
    first, web = shared.delegate("true", caller("chat", "m1"))["taskId"], shared.http()
    target = {"session": "chat", "message": "m1"}
    previewed = re.search(r'"previewed" value="(\w+)"', web.get("/forget", params=target).text)[1]
    assert "Tick the box" in web.post("/forget", data=target | {"previewed": previewed}).text
    shared.delegate("true", caller("chat", "m1"))
    stale = web.post("/forget", data=target | {"previewed": previewed, "understood": "on"})
    assert "has changed since your preview" in stale.text
    assert shared.statuses()[first] == "completed"
    assert "nothing has this id" in web.get("/forget", params={"task": first[:-1]}).text


def test_a_wrong_address_gets_a_page_and_browsing_starts_nothing(shared):
    task, web = f"/tasks/{shared.run('echo x')['taskId']}", shared.http()
    before = shared.statuses()
    for path, status in [
        ("/nowhere", 404),
        ("/static/..%2Froutes.py", 404),
        (f"/tasks/task-{'0' * 32}", 404),
        ("/tasks/x", 400),
        ("/?cursor=x", 400),
        ("/memory?excerpts=x", 400),
        (f"{task}?from=-1", 400),
        (f"{task}/events/0", 404),
        (f"{task}/events/9", 404),
        (f"{task}/documents/doc-{'0' * 32}/download", 404),
        ("/logout", 405),
        *((f"/{kind}/x", 404) for kind in ("lessons", "goals", "rings", "signals")),
        ("/lessons/x/accept", 404),
        ("/lessons?track=x", 400),
        ("/signals?state=x", 400),
        ("/inbox?cursor=x", 400),
    ]:
        reply = web.get(path)
        assert (reply.status_code, "Back to tasks" in reply.text) == (status, True), path
    assert web.get(f"{task}/cancel").headers["location"] == task
    reply = web.get("/?status=done")
    assert (reply.status_code, 'role="alert"' in reply.text) == (400, True)
    assert shared.statuses() == before


@pytest.mark.parametrize("back", ["//other.example", "/\\other.example", "https://other.example"])
def test_preferences_never_lead_to_another_site(shared, back):
    assert shared.http().post("/preferences", data={"back": back}).headers["location"] == "/"


@pytest.mark.parametrize(
    "text",
    [
        "[a]: http://x/" + "a" * 8000 + "\n\n" + "[a] " * 1900,
        ("|a" * 250 + "|\n" + "|-" * 250 + "|\n" + "x\n" * 260 + "\n") * 10,
    ],
    ids=["links", "tables"],
)
def test_small_markdown_makes_no_huge_page(shared, text):
    (shared.workspace / "report").write_text(text)
    card = shared.run("say(open('report').read())", "acp")
    assert len(shared.http().get(f"/tasks/{card['taskId']}").content) < 10 * len(text)


def test_damage_in_the_middle_of_a_timeline_is_shown_and_passed(rig):
    task_id = rig.run("head -c 300000 /dev/urandom | base64 -w 1000 >&2")["taskId"]
    with rig.home.pack(task_id).open("r+b") as pack:
        pack.seek(150_000)
        pack.write(b"wrong")
    shown = rig.http().get(f"/tasks/{task_id}/timeline").text
    assert "is damaged" in shown and 'data-after="400"' in shown
