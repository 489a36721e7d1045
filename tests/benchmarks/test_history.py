"""Importing 1 GiB of Claude Code's sessions. The peers run without a network."""

import json
import os
import random
import re
import subprocess
import sys
import uuid
from pathlib import Path

import psutil
import pytest

from persona_tasks.contract.limits import GIB, MIB
from persona_tasks.system.disk import tree_bytes
from tests.support import generator
from tests.support.agents import node_modules
from tests.support.history import MODEL, iso
from tests.support.timing import in_turns, timed

CCUSAGE = "ccusage@20.0.24"
START, SESSION_GAP = 1_750_000_000_000, 3_600_000
SESSION_LINES, TURN_LINES, POOL_LINES = (20, 600), 30, 30_000
ID = re.compile(rb"[0-9a-f]{8}(?=-[0-9a-f]{4}-)|(?<=\"msg_)\w{8}|(?<=\"req_)\w{8}")


def template(line):
    """A generated message, with what Claude Code adds to each."""
    event = json.loads(line)
    event |= {"sessionId": "$session", "uuid": "$id", "timestamp": "$time", "cwd": "/work/shop"}
    if event["type"] == "assistant":
        usage = {
            "input_tokens": 4,
            "cache_read_input_tokens": 30_000,
            "output_tokens": len(line) // 4,
        }
        event["message"] |= {"id": "msg_$id", "model": MODEL, "usage": usage}
        event["requestId"] = "req_$id"
    return json.dumps(event, ensure_ascii=False, separators=(",", ":")).encode() + b"\n"


def generated_sessions():
    chance, said = random.Random(1), {"role": "user", "content": "Go on with step $id."}
    prompt = template(json.dumps({"type": "user", "message": said}))
    pool = list(map(template, generator.lines(POOL_LINES)))
    for number in range(sys.maxsize):
        name, lines = str(uuid.UUID(int=chance.getrandbits(128))), []
        for place, line in enumerate(chance.choices(pool, k=chance.randint(*SESSION_LINES))):
            at = iso(START + number * SESSION_GAP + place * 1000).encode()
            line = (line if place % TURN_LINES else prompt).replace(b"$time", at)
            lines.append(line.replace(b"$id", b"%d-%d" % (number, place)))
        yield name, b"".join(lines).replace(b"$session", name.encode())


def recorded_sessions(folder):
    """Copies of the Claude Code sessions there, each with ids of its own."""
    found = (path.read_bytes() for path in sorted(Path(folder).rglob("*.jsonl")))
    cut = [
        [*ID.split(content), ID.findall(content)] for content in found if b'"parentUuid"' in content
    ]
    for number in range(sys.maxsize):
        *parts, old = cut[number % len(cut)]
        new = {
            each: b"%08x" % random.Random(b"%d%b" % (number, each)).getrandbits(32)
            for each in set(old)
        }
        content = b"".join(
            part + new.get(each, b"") for part, each in zip(parts, [*old, None], strict=True)
        )
        yield re.findall(rb'"sessionId": ?"([^"]+)"', content)[-1].decode(), content


def sessions():
    folder = os.environ.get(generator.FOLDER_VARIABLE)
    return recorded_sessions(folder) if folder else generated_sessions()


@pytest.fixture
def user(tmp_path):
    folder, size = tmp_path / "user/.claude/projects/-work-shop", 0
    folder.mkdir(parents=True)
    for name, content in sessions():
        size += (folder / f"{name}.jsonl").write_bytes(content)
        if size >= GIB:
            break
    return tmp_path / "user"


def peer(user, *command):
    variables = {"HOME": str(user), "PATH": os.environ["PATH"]}
    variables |= {"AGENTSVIEW_TELEMETRY_ENABLED": "0", "AGENTSVIEW_NO_DAEMON": "1"}
    offline = ["bwrap", "--dev-bind", "/", "/", "--unshare-net"]
    return subprocess.run(
        [*offline, *command], env=variables, check=True, capture_output=True
    ).stdout


def test_import_against_agentsview_and_usage_against_ccusage(benchmark, figure, rig, user):
    agentsview = Path(sys.executable).with_name("agentsview")
    ccusage = node_modules("ccusage", CCUSAGE) / ".bin/ccusage"
    replies = {}

    def import_all():
        return json.loads(rig.cli("import", user / ".claude", "--yes", "--json").stdout)

    def until_searchable():
        assert import_all()["failed"] == 0
        assert rig.search("step")

    def ours(_):
        replies["ours"] = rig.cli("usage", "--days", 3660, "--by", "day", "--json").stdout

    def theirs(_):
        replies["theirs"] = peer(user, ccusage, "claude", "daily", "--offline", "--json")

    rig.statuses()
    first = benchmark.pedantic(timed, (until_searchable,), rounds=1)
    rival = timed(peer, user, agentsview, "sync")
    figure("first import until searchable, MiB/s", GIB / MIB / first)
    figure("first import until searchable, rate / agentsview", rival / first, at_least=2)
    figure("on disk with the index, size / sessions", tree_bytes(rig.home.path) / GIB)
    figure("agentsview on disk, size / sessions", tree_bytes(user / ".agentsview") / GIB)
    again = in_turns(5, {"again": lambda _: import_all()})["again"]
    figure("import with nothing new, time / first", again / first, at_most=0.02)
    seconds = in_turns(5, {"ours": ours, "theirs": theirs})
    total, expected = json.loads(replies["ours"])["total"], json.loads(replies["theirs"])["totals"]
    assert total["inputTokens"] + total["outputTokens"] == expected["totalTokens"]
    assert total["outputTokens"] == expected["outputTokens"]
    figure("usage, seconds", seconds["ours"])
    figure("usage, speed / ccusage", seconds["theirs"] / seconds["ours"], at_least=10)


def test_a_large_session_is_streamed(benchmark, figure, rig, tmp_path):
    """The peaks of the daemon and its helpers, beyond those after a session of 16 MiB."""
    contents = sessions()

    def write(name, size):
        with (path := tmp_path / f"{name}.jsonl").open("wb") as file:
            while file.tell() < size:
                own, content = next(contents)
                file.write(content.replace(own.encode(), name.encode()))
        return path

    def peaks_after(path):
        assert json.loads(rig.cli("import", path, "--yes", "--json").stdout)["imported"] == 1
        daemon = psutil.Process(rig.daemon_pid)
        statuses = (
            Path(f"/proc/{each.pid}/status").read_text() for each in [daemon, *daemon.children()]
        )
        return [int(re.search(r"VmHWM:\s*(\d+)", each)[1]) / 1024 for each in statuses]

    before, large = peaks_after(write("small", 16 * MIB)), write("large", GIB)
    after = benchmark.pedantic(peaks_after, (large,), rounds=1)
    figure("1 GiB session, MiB added to the daemon's peak", after[0] - before[0])
    figure("1 GiB session, MiB that the largest helper takes in all", max(after[1:]))
    added = after[0] - before[0] + max(after[1:]) - max(before[1:])
    figure("1 GiB session, MiB added to the daemon's and the helper's peaks", added, at_most=64)
