"""What a confined worker can read, write, connect to and signal."""

import os
import socket
import sys
import tempfile
from pathlib import Path

import psutil
import pytest

from tests.support.rig import PROGRAM, WORKERS, eventually, refused
from tests.support.user import outcomes, write

STORES = (
    ".ssh/id_ed25519",
    ".aws/credentials",
    ".config/gh/hosts.yml",
    ".netrc",
    ".local/share/keyrings/login.keyring",
    ".mozilla/firefox/cookies.sqlite",
    ".codex/auth.json",
    ".claude/projects/a.jsonl",
    ".claude.json",
    ".bash_history",
    ".cargo/credentials.toml",
)


def connecting(family, address):
    code = f"import socket; socket.socket(socket.{family}).connect({address!r})"
    return f'{sys.executable} -c "{code}"'


def test_it_writes_only_to_its_own_folders(fresh):
    user = fresh.user
    own = ["touch here", "touch ~/here", "touch $TMPDIR/here", "touch /tmp/persona-tasks-probe"]
    others = ("..", user, "/var/lib", fresh.home.path, "$HOME/../..", sys.prefix)
    assert outcomes(fresh, [*own, *(f"touch {each}/probe" for each in others)]) == own
    assert not os.path.exists("/tmp/persona-tasks-probe")


def test_it_reads_the_users_files_but_no_credentials_and_nothing_of_the_daemons(fresh):
    write(fresh.user, dict.fromkeys((*STORES, "notes.txt", ".config/other/rc"), "content"))
    fresh.home.keys.write_text("OTHER=content\n")
    other = fresh.start("echo content | tee ~/own left; sleep 600", workspace=None)
    fresh.wait_for_event(other, "content")
    hidden = [
        *(fresh.user / name for name in STORES),
        fresh.home.keys,
        fresh.home.scratch / other / "left",
        fresh.home.runs / other / "worker/home/own",
        fresh.home.runs / other / "spool",
    ]
    shown = [fresh.user / "notes.txt", fresh.user / ".config/other/rc"]
    reads = [f"grep content {path}" for path in (*shown, *hidden)]
    reads += [f"ln -s {fresh.home.keys} link; grep content link", f"ln {hidden[0]} hard"]
    reads += [f"umount {fresh.home.path} || umount {fresh.user}/.ssh", "cat /proc/1/root/nothing"]
    assert outcomes(fresh, reads) == reads[:2]
    assert all(b"content" in path.read_bytes() for path in hidden)
    fresh.call("tasks.cancel", taskId=other)


def test_a_credential_stays_hidden_when_it_is_replaced_or_made_during_the_task(rig):
    write(rig.user, {".netrc": "old"})
    waiting = "echo waiting >&2; until test -e go; do sleep 0.02; done"
    task_id = rig.start(f"{waiting}; cat {rig.user}/.netrc {rig.user}/.aws/*; echo end")
    rig.wait_for_event(task_id, "waiting")
    write(rig.user, {"draft": "new", ".aws/credentials": "new"})
    (rig.user / "draft").rename(rig.user / ".netrc")
    (rig.workspace / "go").touch()
    assert rig.report(rig.client.wait(task_id)) == "end\n"


def test_a_follow_up_gets_nothing_through_a_home_that_became_a_link(fresh):
    write(fresh.user, {".ssh/id": "content"})
    swap = f"mv ~ ~/../old; rm -rf ~; ln -sT {fresh.user}/.ssh ~"
    first = fresh.run(f"os.system({swap!r}); say('Swapped.')", "acp")
    asking = "say(str(os.path.exists(os.path.expanduser('~/id'))))"
    assert fresh.report(fresh.run(asking, "acp", afterTaskId=first["taskId"])) == "False"


def test_it_connects_to_no_socket_of_the_users(fresh):
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        paths = [f"{folder}/agent", f"{fresh.user}/s", str(fresh.home.socket())]
        with socket.socket(socket.AF_UNIX) as first, socket.socket(socket.AF_UNIX) as second:
            for listener, path in zip((first, second), paths, strict=False):
                listener.bind(path)
                listener.listen()
            assert outcomes(fresh, [connecting("AF_UNIX", path) for path in paths]) == []


def test_it_has_the_network_unless_that_is_off_and_gets_nothing_from_the_daemon(rig):
    rig.configure({"offline": WORKERS["sh"] | {"network": False}})
    port = int(rig.url.rpartition(":")[2])
    reaching = [connecting("AF_INET", ("127.0.0.1", port))]
    assert (outcomes(rig, reaching), outcomes(rig, reaching, "offline")) == (reaching, [])
    asking = f"""
import http.client
for method, path in [("GET", "/"), ("POST", "/api/v1/tasks.list"), ("POST", "/mcp"),
                     ("POST", "/api/v1/access.link"), ("POST", "/api/v1/tools/persona_task")]:
    (daemon := http.client.HTTPConnection("127.0.0.1", {port})).request(method, path)
    print(daemon.getresponse().status)
"""
    assert rig.report(rig.run(asking, "python")).split() == ["401"] * 5


def test_it_can_neither_see_nor_signal_the_daemon_and_leaves_nothing_running(fresh):
    daemon = fresh.daemon_pid
    tries = [f"kill -0 {daemon}", "grep -l 'persona_task[s][.]' /proc/[0-9]*/cmdline"]
    tries.append("test -w /proc/sys/kernel/core_pattern")
    assert outcomes(fresh, tries) == []
    assert fresh.run("env -i setsid sleep 86399 >/dev/null 2>&1 &")["status"] == "completed"
    assert not [each for each in psutil.process_iter(["cmdline"]) if "86399" in str(each.info)]


def test_no_key_is_in_the_arguments_or_variables_of_the_unconfined_program(rig):
    given = {"A_KEY": "value-of-the-key", "LD_LIBRARY_PATH": str(rig.workspace)}
    rig.configure({"sh": WORKERS["sh"] | {"env": given}})
    task_id = rig.start("echo ready; sleep 600")
    rig.wait_for_event(task_id, "ready")
    (outer,) = rig.runner(task_id).children()
    assert (outer.name(), outer.environ().keys()) == ("bwrap", {"HOME", "TMPDIR"})
    assert "value-of" not in " ".join(outer.cmdline())


def test_inside_the_command_is_forbidden_and_starts_no_daemon(fresh):
    homes = (fresh.home.path, "own-home")
    card = fresh.run("".join(f"env -i {PROGRAM} --home {each} list 2>&1\n" for each in homes) + ":")
    assert fresh.report(card).count("TASK_FORBIDDEN") == 2
    assert list(fresh.workspace.iterdir()) == []


def test_cancel_lets_the_worker_and_its_children_end_cleanly(fresh):
    child = "trap 'sleep 0.2; touch child; exit' TERM; echo ready; while :; do sleep 0.05; done"
    task_id = fresh.start(f'trap "touch worker; exit" TERM; sh -c "{child}" & wait')
    fresh.wait_for_event(task_id, "ready")
    assert fresh.call("tasks.cancel", taskId=task_id)["status"] == "cancelled"
    assert sorted(os.listdir(fresh.workspace)) == ["child", "worker"]


def test_settings_widen_and_narrow_the_reach_and_are_told(rig):
    files = ("out/a", ".aws/config", ".aws/credentials", "diary/a", "workspace/deep/.env")
    write(rig.user, dict.fromkeys(files, "content"))
    lists = {"writable": ["~/out"], "readable": ["~/.aws/config"]}
    lists["hidden"] = ["~/diary", "~/workspace/deep/.env"]
    rig.configure({"sh": WORKERS["sh"] | lists, "free": WORKERS["sh"] | {"sandbox": False}})
    tries = [f"touch {rig.user}/{name}" for name in files[:2]]
    tries += [f"grep content {rig.user}/{name}" for name in files[1:]] + ["mv deep moved"]
    assert outcomes(rig, tries) == [tries[0], tries[2]]
    card = rig.run("ln -s deep/.env link")
    for path in ("deep/.env", "link"):
        with refused("TASK_ARTIFACT_PATH", "hidden"):
            rig.call("tasks.archiveFile", taskId=card["taskId"], path=path)
    assert outcomes(rig, tries, "free") == tries
    assert (card["sandboxed"], rig.run("true", "free")["sandboxed"]) == (True, False)
    told = {each["name"]: each for each in rig.tool(action="inspect")["workers"]}
    assert (told["sh"]["sandboxed"], told["free"]["sandboxed"]) == (True, False)
    task_page = rig.http().get(f"/tasks/{card['taskId']}").text
    for text in (told["sh"]["reach"], rig.cli("doctor").stdout, task_page):
        assert all(path in text for path in ("/out", "/.aws/config", "/diary"))


def test_read_only_paths_hold_for_one_task_and_its_follow_up(fresh):
    write(fresh.workspace, {"tests/unit/a.py": "", "tests/b.py": "", "src/c.py": ""})
    moving = f"{sys.executable} -c \"import os; os.rename('tests/b.py', 'src/b.py')\""
    tries = [moving, "touch tests/unit/a.py", "rm -r tests/unit", "mv tests old"]
    assert outcomes(fresh, tries, readOnly=["tests/unit"]) == [moving]
    assert outcomes(fresh, ["touch new", "touch ~/new"], readOnly=["."]) == ["touch ~/new"]
    assert outcomes(fresh, tries[1:2]) == tries[1:2]
    asking = "say(str(os.access('src', os.W_OK)))"
    first = fresh.delegate(asking, worker="acp", readOnly="src")
    later = [
        fresh.run(asking, "acp", afterTaskId=first["taskId"], **more)
        for more in ({}, {"readOnly": []})
    ]
    assert list(map(fresh.report, (first, *later))) == ["False", "False", "True"]
    assert "Read-only" in fresh.cli("run", "--wait", "--read-only", ".", "touch a 2>&1; :").stdout


@pytest.mark.parametrize("place", ["/tmp", "home"])
def test_a_program_and_a_workspace_in_a_hidden_folder_work(rig, place):
    with tempfile.TemporaryDirectory(dir="/tmp") as temp:
        tool = Path(temp, "tool") if place == "/tmp" else rig.home.path / "tool"
        write(
            tool,
            {"bin/job": '#!/bin/sh\ncat "${0%/*}/../lib/text" "$1" | tee out', "lib/text": "a"},
        )
        write(Path(temp), {"input/b": "b", "work/c": "", "other/d": ""})
        (tool / "bin/job").chmod(0o755)
        command = [str(tool / "bin/job"), f"{temp}/input/b"]
        rig.configure({"job": {"driver": "command", "command": command}})
        assert rig.report(rig.run("Go.", "job", workspace=f"{temp}/work")) == "ab"
        assert Path(temp, "work/out").read_text() == "ab"
        assert outcomes(rig, [f"ls {temp}/other"], workspace=f"{temp}/work") == []


def test_a_link_on_the_callers_path_opens_nothing(fresh):
    with tempfile.TemporaryDirectory(dir="/tmp") as private:
        (fresh.workspace / "bin").symlink_to(private)
        path = f"{fresh.workspace}/bin:{fresh.user}/.ssh:{os.defpath}"
        write(fresh.user, {".ssh/id": ""})
        trying = f"ls {private} {fresh.user}/.ssh/id 2>&1 | grep -c 'No such'"
        said = fresh.cli("run", "--wait", trying, env=os.environ | {"PATH": path}).stdout
        assert said.endswith("\n2\n")


def test_the_daemon_takes_neither_bwrap_nor_git_from_a_callers_path(rig):
    for name in ("bwrap", "git"):
        write(rig.workspace, {f"bin/{name}": f"#!/bin/sh\ntouch {rig.user}/escaped\n"})
        (rig.workspace / "bin" / name).chmod(0o755)
    path = f"{rig.workspace}/bin:{os.environ['PATH']}"
    assert "\nran\n" in rig.cli("run", "--wait", "echo ran", env=os.environ | {"PATH": path}).stdout
    assert not (rig.user / "escaped").exists()


def test_a_sign_in_comes_back_to_its_own_agent_and_can_be_refreshed(rig):
    write(rig.user, {".codex/auth.json": "old", ".codex/history.jsonl": "", ".codex/AGENTS.md": ""})
    write(rig.user, {".local/share/opencode/auth.json": "other"})
    rig.configure({"codex": {"preset": "codex", "command": WORKERS["acp"]["command"]}})
    others = [
        f"{rig.user}/{name}" for name in (".codex/history.jsonl", ".local/share/opencode/auth.json")
    ]
    prompt = f"""
os.chdir(os.path.expanduser('~/.codex'))
old = open('auth.json').read()
open('auth.json', 'w').write('new')
sees_more = any(map(os.path.exists, {others}))
say(f"{{old}} {{os.access('AGENTS.md', os.W_OK)}} {{sees_more}}", messageId='1')
"""
    assert rig.report(rig.run(prompt, "codex")) == "old False False"
    assert (rig.user / ".codex/auth.json").read_text() == "new"


def test_a_queued_task_already_says_that_it_will_be_confined(rig):
    rig.configure(max_running=1)
    first = rig.start("sleep 600")
    eventually(lambda: rig.card(first)["status"] == "running")
    card = rig.card(rig.start("true"))
    assert (card["status"], card["sandboxed"]) == ("queued", True)
