"""One suite for both hosts: local runners, and a worker process behind a real Temporal."""

import contextlib
import ssl
import subprocess
import time
import uuid
from types import SimpleNamespace

import psutil
import pytest

from tests.support.cluster import Cable, Cluster, Machine
from tests.support.learning import ALWAYS
from tests.support.rig import eventually, need_sandbox, refused
from tests.support.scan import files_holding


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with contextlib.closing(Cluster(tmp_path_factory.mktemp("cluster"), lost_seconds=4)) as made:
        made.temporal.start()
        made.machine("first")
        eventually(lambda: made.rig.call("machines.list")["queues"][0]["machines"])
        yield made


@pytest.fixture
def rig(cluster):
    return cluster.rig


@pytest.fixture(params=["local", "temporal"])
def host(request):
    prefix = "far-" if request.param == "temporal" else ""
    return SimpleNamespace(sh=f"{prefix}sh", acp=f"{prefix}acp", is_remote=bool(prefix))


def test_events_report_and_files_arrive_byte_for_byte(rig, host):
    script = r"seq 20000; head -c 3000000 /dev/zero | tr '\0' x; echo; printf '\377\n' >&2"
    created = rig.tool(
        {"workspace": "/"}, action="create", prompt=f"{script}; seq 50000 > out", worker=host.sh
    )
    card = rig.client.wait(created["taskId"])
    expected = [*(str(n).encode() for n in range(1, 20001)), b"x" * 3_000_000]
    assert (card["status"], card["capture"]["complete"]) == ("completed", True)
    assert rig.content(card, card["resultDocumentId"]) == b"\n".join([*expected, b""])
    assert card["capture"]["afterSeq"] == 20_002
    assert card.get("remote") == (
        {"queue": "agents", "machine": "first", "problem": None} if host.is_remote else None
    )
    snapshot = rig.tool(action="archive_file", taskId=card["taskId"], path="out")["document"]
    assert rig.content(card, snapshot["documentId"]).split() == [b"%d" % n for n in range(1, 50001)]
    for path in ("absent", "../../key", "/etc/hostname"):
        with refused("TASK_ARTIFACT_PATH"):
            rig.tool(action="archive_file", taskId=card["taskId"], path=path)


def test_an_attachment_reaches_the_worker(rig, host):
    (path := rig.folder / "notes").write_text("echo attached\nexit")
    skip_its_heading = f": <<'<attachment name=\"{path}\">'"
    card = rig.run(skip_its_heading, host.sh, attachments=[str(path)])
    assert rig.report(card) == "attached\n"


def test_it_is_asked_answered_steered_and_capped(rig, host):
    prompt = "tool('make'); name = question('Name?', name={'type': 'string'})['content']['name']"
    prompt += "; say(' '.join([ask('Go', kind='execute'), ask('Go', kind='execute')]))"
    task_id = rig.start(prompt, host.acp, maxCostUsd=1)
    assert rig.attention(task_id)["question"] == "Name?"
    assert rig.card(task_id)["progress"]["toolCall"] == "make"
    assert rig.send(task_id, "Ada")["answered"]
    (request,) = eventually(lambda: rig.call("approvals.list")["items"])
    assert rig.send(task_id, "say(name); spend(1.5); until_cancelled()")["delivery"] == "queued"
    rig.call("approvals.answer", approvalId=request["approvalId"], allow=True, restOfTask=True)
    card = rig.client.wait(task_id)
    assert (card["stopReason"], card["usage"]["costUsd"]) == ("max_cost", 1.5)
    assert card["messages"] == {"answered": 1, "next_turn": 1}
    assert "allow_once allow_once" in rig.transcript(card) and "\nAda\n" in rig.transcript(card)


@pytest.mark.long
def test_a_providers_limit_holds_its_workers_next_task(rig, host):
    rig.run("fail(429, 'Slow down', resetsAt=time.time() + 3600)", host.acp)
    task_id = rig.start("say('A')", host.acp, model="big")
    assert rig.tool(action="status", taskId=task_id, waitSeconds=3)["status"] == "queued"
    rig.call("workers.resume", worker=host.acp)
    assert "does not offer the model big" in rig.client.wait(task_id)["errorMessage"]


def test_a_worker_is_confined_and_its_sites_keys_are_redacted(cluster, rig, host):
    need_sandbox()
    home = cluster.machines[0].home if host.is_remote else rig.home
    key = uuid.uuid4().hex
    with home.keys.open("a") as keys:
        keys.write(f"SITE_KEY={key}\n")
    (folder := rig.workspace / uuid.uuid4().hex).mkdir()
    (folder / "key").write_text(key)
    prompt = f"cat key {home.keys}; echo > key; echo 1 > .mcp.json"
    card = rig.run(prompt, host.sh, workspace=str(folder), readOnly=["key"])
    assert rig.report(card) == "[redacted:SITE_KEY]"
    assert (card["sandboxed"], card["redactions"], card["movedAside"]) == (True, 1, [".mcp.json"])
    stored = rig.call("tasks.archiveFile", taskId=card["taskId"], path="key")["document"]
    assert rig.content(card, stored["documentId"]) == b"[redacted:SITE_KEY]"
    assert rig.card(card["taskId"])["redactions"] == 2
    assert files_holding(key, rig.home.path, home.path) in ([home.keys], [home.keys] * 2)
    told = {each["name"]: each for each in rig.tool(action="inspect")["workers"]}
    assert told[host.sh]["sandboxed"]


@pytest.mark.long
def test_a_copy_is_checked_repaired_built_on_applied_and_forgotten_on_a_machine(cluster, rig):
    (folder := rig.workspace / uuid.uuid4().hex).mkdir()
    word, home = uuid.uuid4().hex, cluster.machines[0].home
    work = f"repair = lambda told: (open('a', 'w').write({word!r}), say('Mended.')); say('Done.')"
    where = {"workspace": str(folder), "isolate": True}
    first = rig.run(work, "far-acp", check="cat a", repairs=1, **where)
    assert (first["check"]["state"], first["check"]["attempts"]) == ("passed", 2)
    assert rig.content(first, first["check"]["documentId"]) == word.encode()
    stored = rig.call("tasks.archiveFile", taskId=first["taskId"], path="a")["document"]
    assert (stored["bytes"], list(folder.iterdir())) == (32, [])
    second = rig.run("mv a b", "far-sh", fromTaskId=first["taskId"], **where)
    rig.call("tasks.discard", taskId=first["taskId"])
    assert not (home.machine / "runs" / first["taskId"] / "copy").exists()
    (folder / "b").write_text("mine")
    with refused("TASK_APPLY_CONFLICT", ": b."):
        rig.call("tasks.apply", taskId=second["taskId"])
    (folder / "b").unlink()
    assert rig.tool(action="apply", taskId=second["taskId"])["patch"]["state"] == "applied"
    assert [(path.name, path.read_text()) for path in folder.iterdir()] == [("b", word)]
    assert rig.run("true", "far-sh", **where)["patch"]["state"] == "empty"
    assert rig.forget(first["taskId"])["revokedTaskCount"] == 2
    rig.forget(rig.call("tasks.list", limit=1)["items"][0]["taskId"])  # its copy holds `b`
    assert files_holding(word, rig.home.path, home.path) == []


def test_a_failure_a_deadline_and_a_cancel_each_end_the_worker(rig, host):
    mark = uuid.uuid4().hex
    failing, late = (
        rig.start("echo partial; exit 3", host.sh),
        rig.start("sleep 600", host.sh, timeoutSeconds=1),
    )
    cancelled = rig.start(f"echo began; exec sh -c 'sleep 600; : {mark}'", host.sh)
    rig.wait_for_event(cancelled, "began")
    assert rig.call("tasks.cancel", taskId=cancelled)["cancellation"]["confirmed"]
    assert not any(mark in str(each.info) for each in psutil.process_iter(["cmdline"]))
    cards = [rig.client.wait(each) for each in (failing, late)]
    assert [(card["status"], card["stopReason"]) for card in cards] == [
        ("failed", "error"),
        ("failed", "timeout"),
    ]
    assert "partial" in rig.transcript(cards[0])


@pytest.mark.long
def test_approvals_and_a_follow_up(rig, host):
    prompt = (
        "open(os.environ['HOME'] + '/notes', 'w').write('kept'); say(ask('one') + ' ' + ask('two'))"
    )
    task_id = rig.start(prompt, host.acp)
    for title, allow in (("one", True), ("two", False)):
        (request,) = eventually(lambda: rig.call("approvals.list")["items"])
        assert title in request["title"]
        rig.call("approvals.answer", approvalId=request["approvalId"], allow=allow)
    assert rig.report(rig.client.wait(task_id)) == "allow_once reject_once"
    later = rig.run(
        "say(open(os.environ['HOME'] + '/notes').read())", host.acp, afterTaskId=task_id
    )
    assert rig.report(later) == "kept"


def test_a_task_goes_on_through_a_crash_of_the_daemon_and_starts_once(rig, host):
    name = uuid.uuid4().hex
    task_id = rig.start(
        f"echo >> {name}; echo before; until [ -e {name}.go ]; do sleep 0.05; done; echo after",
        host.sh,
    )
    rig.wait_for_event(task_id, "before")
    rig.kill_daemon()
    (rig.workspace / f"{name}.go").touch()
    card = rig.client.wait(task_id)
    assert (card["status"], rig.lines(card)) == ("completed", [b"before", b"after"])
    assert (rig.workspace / name).read_text() == "\n"


def test_forget_stops_the_worker_and_leaves_no_word_anywhere(cluster, rig, host):
    word = f"x{uuid.uuid4().hex}"
    task_id = rig.start(f"echo {word} | tee file ~/file; sleep 600", host.sh, workspace=None)
    rig.wait_for_event(task_id, word)
    assert files_holding(word, cluster.temporal.folder) == []
    assert files_holding(task_id, cluster.temporal.folder) or not host.is_remote
    receipt = rig.forget(task_id)
    assert receipt["localCleanupComplete"]
    assert ("worker_history" in receipt["outOfReach"]) is host.is_remote
    assert files_holding(word, cluster.folder) == []


def test_the_machines_own_settings_decide_what_runs_and_where(cluster, rig, tmp_path):
    card = rig.run("true", "far-sh", workspace=str(tmp_path))
    assert (card["errorCode"], "allowed_workspaces" in card["errorMessage"]) == (
        "TASK_WORKSPACE",
        True,
    )
    report = rig.cli("run", "pwd", "--worker", "far-sh", "--wait").stdout
    assert str(cluster.machines[0].home.machine / "scratch") in report
    (queue,) = rig.call("machines.list")["queues"]
    assert (queue["machines"], queue["problem"]) == (["first"], None)
    with rig.http() as owner:
        assert "<code>agents</code>: first" in owner.get("/").text
        assert "first · Queue" in owner.get(f"/tasks/{card['taskId']}").text


@pytest.mark.long
def test_a_lost_machine_leaves_unknown_and_settles_everything_when_it_returns(cluster, rig):
    word, (machine,) = f"x{uuid.uuid4().hex}", cluster.machines
    waiting = "echo before; until [ -e back ]; do sleep 0.05; done; echo after"
    lost, forgotten = rig.start(waiting, "far-sh"), rig.start(f"echo {word}; sleep 600", "far-sh")
    rig.wait_for_event(lost, "before")
    rig.wait_for_event(forgotten, word)
    machine.kill()
    card = rig.client.wait(lost)
    assert (card["status"], card["capture"]["complete"]) == ("unknown", False)
    queued = rig.start("echo later", "far-sh")
    eventually(lambda: "No machine serves" in (rig.card(queued)["remote"]["problem"] or ""))
    assert rig.card(queued)["status"] == "queued" and "first" in rig.card(lost)["remote"]["problem"]
    assert rig.run("true")["status"] == "completed"
    assert rig.forget(forgotten)["cleanup"] == [{"taskId": forgotten, "code": "MACHINE_PENDING"}]
    assert files_holding(word, rig.home.path) == [] and files_holding(word, machine.folder)

    (rig.workspace / "back").touch()
    machine.start()
    card = eventually(lambda: (found := rig.card(lost))["status"] == "completed" and found)
    assert (rig.lines(card), card["capture"]["complete"]) == ([b"before", b"after"], True)
    eventually(lambda: rig.call("forget.receipts")["items"][0]["localCleanupComplete"])
    assert files_holding(word, cluster.folder) == []
    assert rig.client.wait(queued)["status"] == "completed"


@pytest.mark.long
def test_doctor_and_machines_show_which_queues_are_served(rig):
    assert "Served by first" in rig.cli("doctor", check=False).stdout
    assert "served by first" in rig.cli("machines").stdout


@pytest.mark.long
def test_over_tls_a_follow_up_returns_to_its_machine_and_cancel_crosses_a_cut_link(cluster, rig):
    key, certificate = cluster.folder / "key.pem", cluster.folder / "certificate.pem"
    names = ["-subj", "/CN=daemon", "-addext", "subjectAltName=IP:127.0.0.1"]
    files = ["-keyout", key, "-out", certificate]
    subprocess.run(
        ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", *names, *files],
        check=True,
        capture_output=True,
    )
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    cable, first = Cable(cluster.port, tls), cluster.machines[0]
    second = Machine(cluster, "second", cable.server_address[1])
    cluster.cables.append(cable)
    cluster.machines.append(second)
    second.url = second.url.replace("http", "https")
    second.start()
    eventually(lambda: "certificate" in second.output)
    second.kill()
    second.start("--ca-file", certificate)
    first.process.terminate()
    assert first.process.wait(30) == 0

    earlier = rig.run("open('notes', 'w').write('here'); say('ok')", "far-acp", workspace=None)
    task_id = rig.start("echo began; exec sleep 600", "far-sh")
    rig.wait_for_event(task_id, "began")
    cable.is_cut = True
    time.sleep(8)  # twice lost_seconds
    assert rig.card(task_id)["status"] == "running"  # its heartbeats still reach Temporal
    rig.call("tasks.cancel", taskId=task_id)
    eventually((second.home.machine / "runs" / task_id / "end").exists)
    waiting = [rig.start("true", "far-sh") for _ in range(3)]  # only `second` polls as yet
    first.start()
    assert {rig.client.wait(each)["remote"]["machine"] for each in waiting} == {"first"}
    cable.is_cut = False
    eventually(lambda: rig.card(task_id)["status"] == "cancelled")

    eventually(lambda: len(rig.call("machines.list")["queues"][0]["machines"]) == 2)
    for _ in range(3):
        later = rig.run(
            "say(open('notes').read())", "far-acp", afterTaskId=earlier["taskId"], workspace=None
        )
        assert (rig.report(later), later["remote"]["machine"]) == ("here", "second")


def test_only_an_agent_is_briefed_unasked(rig, host):
    rule = {"kind": "constraint", "title": "Tools", "statement": "Use pnpm."} | ALWAYS
    lesson_id = rig.call("lessons.add", rule, project=str(rig.workspace))["lessonId"]
    assert "Use pnpm." in rig.report(rig.run("say(briefing)", host.acp))
    assert "briefingDocumentId" not in rig.run("true", host.sh)
    rig.call("lessons.revise", lessonId=lesson_id, op="retire")
