"""The daemon's routes for machines, called by hand. No Temporal runs, so tasks stay queued."""

import contextlib
import json
import uuid
from importlib.util import find_spec

import pytest
from click.testing import CliRunner

from persona_tasks.contract.terms import Channel
from persona_tasks.features.remote.commands import worker
from persona_tasks.features.remote.shared import own_version, upload_digest
from persona_tasks.home import Home
from persona_tasks.runner.spool import SpoolWriter
from persona_tasks.settings import load_settings
from persona_tasks.system.redaction import Redactor
from tests.support.cluster import REMOTE, free_port
from tests.support.rig import Rig, eventually, need, refused

COMPLETED = {"status": "completed", "stopReason": "end_turn", "eventCount": 3}


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    need("the temporal extra", find_spec("temporalio"))
    with contextlib.closing(Rig(tmp_path_factory.mktemp("protocol"))) as made:
        temporal = {"address": f"127.0.0.1:{free_port()}"}
        made.configure(
            REMOTE, temporal=temporal, public_url="http://daemon.example", port=free_port()
        )
        yield made
        made.stop(keep_workers=True)


class Caller:
    def __init__(self, rig, role="worker", **headers):
        self.http = rig.http(role)
        self.http.base_url = f"http://127.0.0.1:{load_settings(rig.home.config).port}"
        self.http.headers.update(
            {"machine-key": uuid.uuid4().hex, "machine-version": own_version()} | headers
        )

    def __call__(self, name, /, **body):
        return self.http.post(f"/api/machine/{name}", json=body).json()

    def claim(self, task_id, claim_id="one"):
        return self("claim", taskId=task_id, claimId=claim_id, name="by-hand")

    def upload(self, task_id, offset, data, signed=None):
        digest = upload_digest(task_id, "spool", offset, signed or data)
        meta = {"taskId": task_id, "part": "spool", "offset": offset, "sha256": digest}
        headers = {"machine-meta": json.dumps(meta)}
        return self.http.post("/api/machine/upload", content=data, headers=headers).json()


@pytest.fixture
def spool(tmp_path):
    writer = SpoolWriter(tmp_path / "spool", 10_000, Redactor({}))
    for line in (b"one", b"two", b"three"):
        writer.add(Channel.STDOUT, line)
    writer.close()
    return (tmp_path / "spool").read_bytes()


def test_an_unreachable_temporal_shows_on_the_card_and_local_workers_go_on(rig):
    task_id = rig.start("true", "far-sh")
    eventually(lambda: "unreachable" in rig.card(task_id)["remote"]["problem"])
    assert rig.run("true")["status"] == "completed" and rig.card(task_id)["status"] == "queued"
    assert rig.call("tasks.cancel", taskId=task_id)["status"] == "cancelled"
    assert Caller(rig).claim(task_id)["code"] == "TASK_FORBIDDEN"


def test_the_first_card_of_a_queued_task_says_why_it_waits(rig):
    for _ in range(10):
        card = rig.call("tasks.run", prompt="true", worker="far-sh")
        assert card["remote"]["problem"]
        rig.call("tasks.cancel", taskId=card["taskId"])


def test_a_task_is_claimed_once_and_only_its_machine_reaches_it(rig, spool):
    task_id, machine, other = rig.start("the prompt", "far-sh"), Caller(rig), Caller(rig)
    assert machine.upload(task_id, 0, spool)["code"] == "TASK_FORBIDDEN"
    assert machine.claim(task_id)["prompt"] == machine.claim(task_id)["prompt"] == "the prompt"
    held, local = rig.start("x", "far-sh", critical=True), rig.start("true", critical=True)
    attempts = [
        machine.claim(task_id, "two"),
        other.claim(task_id),
        other.claim(held),
        other.claim(local),
    ]
    attempts += [
        other.upload(task_id, 0, spool),
        other("end", taskId=task_id, ending=COMPLETED, sizes={}, canResume=False),
    ]
    attempts += [
        Caller(rig, "owner").claim(task_id),
        machine.http.post("/api/v1/tasks.list").json(),
    ]
    attempts += [machine.http.post(path).json() for path in ("/api/v1/excerpts.list", "/mcp")]
    assert {each["code"] for each in attempts} == {"TASK_FORBIDDEN"}


def test_a_repeated_reordered_corrupt_or_late_upload_changes_nothing(rig, spool):
    task_id, machine = rig.start("x", "far-sh"), Caller(rig)
    machine.claim(task_id)

    def end():
        return machine(
            "end", taskId=task_id, ending=COMPLETED, sizes={"spool": len(spool)}, canResume=False
        )

    assert machine.upload(task_id, 40, spool[40:])["cursors"]["spool"] == 0
    assert (
        machine.upload(task_id, 0, spool[:39] + b"!", signed=spool[:40])["code"]
        == "TASK_SOURCE_CHANGED"
    )
    for data in (spool[:40], spool[:40], b"other bytes"):
        assert machine.upload(task_id, 0, data)["cursors"]["spool"] == 40
    assert not end()["isDelivered"]
    machine.upload(task_id, 40, spool[40:])
    assert end()["isDelivered"] and end()["isDelivered"]
    card = rig.client.wait(task_id)
    assert machine.upload(task_id, len(spool), b"more")["isDelivered"]
    assert (card["status"], rig.lines(card)) == ("completed", [b"one", b"two", b"three"])

    assert not rig.forget(task_id)["localCleanupComplete"]
    assert machine.upload(task_id, 0, spool)["code"] == "TASK_SOURCE_REVOKED"
    for who, is_complete in ((Caller(rig), False), (machine, True)):
        who("sync", name="by-hand", queues=[], runs={}, erased=[task_id])
        assert rig.call("forget.receipts")["items"][0]["localCleanupComplete"] is is_complete
    assert not (rig.home.runs / task_id).exists()


def test_another_version_or_plain_http_from_afar_is_refused_with_the_cause(rig):
    reply = Caller(rig, **{"machine-version": "protocol 1 (persona-tasks 9.0)"})("sync", unknown=1)
    assert (
        "protocol 1 (persona-tasks 9.0)" in reply["message"] and own_version() in reply["message"]
    )
    assert "TLS" in Caller(rig, host="daemon.example")("sync")["message"]
    done = rig.cli("worker", "--daemon", "http://daemon.example", "--queue", "agents", check=False)
    assert done.returncode == 1 and "allow_plain_http" in done.stderr


@pytest.mark.parametrize("url", ["http://127.0.0.1:abc", "http://127.0.0.1:99999", "http://[::1"])
def test_a_mistyped_address_of_the_daemon_is_refused(tmp_path, url):
    done = CliRunner().invoke(worker, ["--daemon", url, "--queue", "q"], obj=Home(tmp_path))
    assert (done.exit_code, "HOST:PORT" in done.output) == (2, True)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[workers.far]\nhost = "temporal"\nqueue = "q"\ncommand = ["sh"]', "worker's machine"),
        ('[temporal]\naddress = "127.0.0.1:99999"', "no such port"),
        ('[temporal]\ntls = true\ncert_file = "a.pem"', "key_file"),
        ('[temporal]\nca_file = "a.pem"', "tls = true"),
    ],
)
def test_settings_that_cannot_work_are_refused(tmp_path, text, cause):
    (tmp_path / "config.toml").write_text(text)
    with refused("TASK_INVALID", cause):
        load_settings(tmp_path / "config.toml")
