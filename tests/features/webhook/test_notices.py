import base64
import queue
import socket
import threading
import time
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest.mock import ANY

import pytest
from standardwebhooks import Webhook

from tests.support.rig import eventually, refused

SECRET = "whsec_" + base64.b64encode(bytes(range(32))).decode()


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        body, status = self.rfile.read(int(self.headers["content-length"])), self.server.status
        self.server.calls.put(
            (self.headers["webhook-id"], Webhook(SECRET).verify(body, self.headers))
        )
        self.send_response(status)
        self.end_headers()


def point_at(rig, port):
    rig.configure(webhook_url=f"http://127.0.0.1:{port}/hook")
    rig.home.keys.write_text(f"PERSONA_TASKS_WEBHOOK_SECRET={SECRET}\n")


@pytest.fixture
def receiver(rig):
    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.calls, server.status = queue.Queue(), 204
        threading.Thread(target=server.serve_forever, daemon=True).start()
        point_at(rig, server.server_port)
        yield server
        server.shutdown()


def news(task_id, status):
    return {"type": "task.ready", "timestamp": ANY, "data": {"taskId": task_id, "status": status}}


def test_a_signed_notice_is_retried_across_a_restart_with_the_same_id(rig, receiver):
    receiver.status = 500
    card = rig.run("echo secret")
    first = receiver.calls.get(timeout=60)
    assert first[1] == news(card["taskId"], "completed")
    occurred_at = datetime.fromisoformat(first[1]["timestamp"]).timestamp() * 1000
    assert card["createdAt"] < occurred_at < time.time() * 1000
    rig.kill_daemon()
    receiver.status, receiver.calls = 204, queue.Queue()
    rig.statuses()
    assert receiver.calls.get(timeout=60) == first


@pytest.mark.long
def test_a_webhook_that_keeps_failing_shows_in_doctor_until_it_answers(rig, receiver):
    receiver.status = 500
    rig.run("true")
    eventually(lambda: rig.call("daemon.health")["failingJobs"])
    checked = rig.cli("doctor", check=False)
    assert checked.returncode == 1 and "calling the webhook has failed" in checked.stdout
    assert "in raise_for_status" in rig.home.log.read_text()
    receiver.status = 204
    rig.run("true")
    eventually(lambda: not rig.call("daemon.health")["failingJobs"])


def test_a_request_for_permission_is_a_notice_too(rig, receiver):
    task_id = rig.start("ask('ls')", "acp")
    assert receiver.calls.get(timeout=60)[1] == news(task_id, "running")
    rig.call("tasks.cancel", taskId=task_id)
    assert receiver.calls.get(timeout=60)[1] == news(task_id, "cancelled")


def test_work_goes_on_while_a_webhook_never_answers(rig):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        point_at(rig, silent.getsockname()[1])
        rig.run("true")
        with silent.accept()[0]:
            assert rig.run("true")["status"] == "completed"
            rig.stop()
    assert "calling the webhook failed" not in rig.home.log.read_text()  # it was still waiting


def test_a_webhook_without_its_secret_is_refused(rig):
    rig.configure(webhook_url="http://127.0.0.1/hook")
    with refused("TASK_INVALID", "PERSONA_TASKS_WEBHOOK_SECRET", "keys.env"):
        rig.statuses()


def test_a_long_wait_reports_progress(shared):
    reports = []

    async def on_progress(progress, total, message):
        reports.append(message)
        (shared.workspace / "go").touch()

    create = {"action": "create", "prompt": "until [ -e go ]; do sleep 0.05; done"}
    with shared.persona() as persona:
        result = persona.result(create | {"waitSeconds": 50}, progress_callback=on_progress)
    assert (result.structured_content["status"], reports[0]) == ("completed", "Waited 2 s")
