"""The text of the profile for macOS. It has not been run there."""

import sys

from persona_tasks.runner.drivers.acp.worker import AcpWorker
from persona_tasks.runner.drivers.command import CommandWorker
from persona_tasks.runner.drivers.dsh.worker import DshWorker
from persona_tasks.runner.sandbox.plan import Access, Plan
from persona_tasks.runner.sandbox.seatbelt import profile
from tests.support.user import write


def test_the_inner_rule_comes_later_and_a_path_stays_text(tmp_path):
    write(tmp_path, {'a "b/.git/config': ""})
    rules = {
        f'{tmp_path}/a "b/.git/config': Access.READ,
        f'{tmp_path}/a "b': Access.WRITE,
        str(tmp_path): Access.HIDDEN,
    }
    lines = profile(Plan(True, rules)).splitlines()
    workspace, content = f'{tmp_path}/a \\"b', "file-read-data file-read-xattr"
    assert lines[:3] == ["(version 1)", "(allow default)", "(deny file-write*)"]
    assert [line for line in lines if str(tmp_path) in line] == [
        f'(deny {content} file-write* network-outbound (subpath "{tmp_path}"))',
        f'(allow {content} file-write* network-outbound (subpath "{workspace}"))',
        f'(allow {content} (subpath "{workspace}/.git/config"))',
        f'(deny file-write* (subpath "{workspace}/.git/config"))',
        f'(deny file-write-unlink (literal "{workspace}/.git"))',
    ]


def test_the_network_is_denied_only_when_it_is_off():
    denial = "(deny network* (local ip) (remote ip))"
    assert (denial in profile(Plan(False)), denial in profile(Plan(True))) == (True, False)


def test_an_agent_with_a_sandbox_of_its_own_keeps_that_one(monkeypatch):
    workers = [
        DshWorker(),
        AcpWorker(command=("codex-acp",), preset="codex"),
        AcpWorker(command=("opencode",), preset="opencode"),
        CommandWorker(command=("sh",)),
    ]
    monkeypatch.setattr(sys, "platform", "darwin")
    assert [worker.reach.sandboxed for worker in workers] == [False, False, True, True]
