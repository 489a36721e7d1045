"""The real DSH as a persona's host, and a person who talks to it over ACP."""

import json
import subprocess
from itertools import count

import zstandard

from tests.support.parents import account
from tests.support.rig import SCRIPTS

QUIET = ("session-log-deepseek", "plugin-package-inventory-deepseek", "session-telemetry-otel")


class Dsh:
    def __init__(self, rig, model):
        self.rig = rig
        self.home = rig.folder / "user/.dsh"
        self.environment = account(rig.folder) | {
            "DSH_HOME": str(self.home),
            "DSH_TELEMETRY_DISABLED": "1",
            "DEEPSEEK_API_KEY": "dummy",
            "DEEPSEEK_BASE_URL": model.url,
        }
        self.home.mkdir()
        self.patch = self.home / "cordis.patch.yml"
        rows = [f"- {{id: {name}, disabled: true}}\n" for name in (*QUIET, "tool-web")]
        self.patch.write_text("".join(rows))
        rig.cli("connect", "dsh", env=self.environment)
        self.process = self.session_id = None
        self._ids = count(1)

    def start(self):
        """Open a conversation, or the one that was open before."""
        self.process = subprocess.Popen(
            [SCRIPTS / "dsh", "--profile", "acp"],
            cwd=self.rig.folder,
            env=self.environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self.request("initialize", protocolVersion=1, clientCapabilities={})
        where = {"cwd": str(self.rig.workspace), "mcpServers": []}
        if self.session_id:
            self.request("session/resume", sessionId=self.session_id, **where)
        else:
            self.session_id = self.request("session/new", **where)["sessionId"]

    def say(self, text, *, wait=True):
        act = self.request if wait else self.send
        act("session/prompt", sessionId=self.session_id, prompt=[{"type": "text", "text": text}])

    def send(self, method, **params):
        message = {"jsonrpc": "2.0", "id": next(self._ids), "method": method, "params": params}
        self.process.stdin.write(json.dumps(message).encode() + b"\n")
        self.process.stdin.flush()
        return message["id"]

    def request(self, method, **params):
        request_id = self.send(method, **params)
        for message in map(json.loads, self.process.stdout):
            if message.get("id") == request_id and "method" not in message:
                assert "error" not in message, message
                return message["result"]
        raise AssertionError("DSH ended without an answer")

    def quit(self):
        self.request("session/close", sessionId=self.session_id)
        self.process.communicate(timeout=30)

    def kill(self):
        if self.process and self.process.returncode is None:
            self.process.kill()
            self.process.communicate()

    def events(self, kind):
        """From the conversation's log, which is whole once DSH has quit."""
        (path,) = self.home.glob(f"sessions/*/{self.session_id}/*.jsonl.zstd")
        with zstandard.open(path, "rt", encoding="utf-8") as lines:
            return [event for event in map(json.loads, lines) if event.get("type") == kind]
