"""A user's home folder of the tests' own, and a daemon that runs as that user."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path

import pytest

from persona_tasks.features.desktop import feature as desktop
from persona_tasks.runner.sandbox import credentials
from persona_tasks.runner.user_tools import places
from persona_tasks.system import variables
from tests.support.rig import Rig, need_sandbox

REAL_ENVIRONMENT = dict(os.environ)  # for installing what the tests need
IDENTITY = "[user]\nname = Test User\nemail = user@example.org\n"
_OF_THE_REAL_USER = (
    *variables.AGENT_SETTINGS,
    *variables.TOOL_SETTINGS,
    *places.MOVED_BY,
    *credentials.VARIABLES,
    *desktop.SESSION,
)


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())


def git(folder, *arguments):
    identity = ("-c", "user.name=Test User", "-c", "user.email=user@example.org")
    settings = ("-c", "protocol.file.allow=always", "-c", "gc.auto=0")
    command = ["git", *identity, *settings, *map(str, arguments)]
    quiet = {"PATH": os.environ["PATH"]}
    return subprocess.check_output(
        command, cwd=folder, env=quiet, text=True, stderr=subprocess.DEVNULL
    ).strip()


def repository(folder, files=None):
    write(folder, files or {"README": "Read me.\n"})
    git(folder, "init", "--initial-branch=main")
    git(folder, "add", "--all")
    git(folder, "commit", "--message=First")
    return folder


def become(patch, home):
    home.mkdir(exist_ok=True)
    patch.setenv("HOME", str(home))
    for name in _OF_THE_REAL_USER:
        patch.delenv(name, raising=False)


@contextlib.contextmanager
def confined_rig(folder):
    """Its `user` is the user's home, and its workspace lies in that, as does the daemon's home."""
    need_sandbox()
    with pytest.MonkeyPatch.context() as patch:
        become(patch, user := folder / "user")
        write(user, {".gitconfig": IDENTITY})
        with contextlib.closing(Rig(user)) as rig:
            rig.user = user
            yield rig


def outcomes(rig, commands, worker="sh", **more):
    """Those of the shell commands that a worker can carry out."""
    lines = (f"({each}) >&2 </dev/null && echo {number}" for number, each in enumerate(commands))
    card = rig.run("\n".join([*lines, "echo"]), worker, **more)
    assert card["status"] == "completed", card
    return [commands[int(number)] for number in rig.report(card).split()]


def files_in(folder):
    """Each file's content and whether it can be run, or a link's target. Not git's own."""
    found = {}
    for outer, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name != ".git"]
        for path in (Path(outer, name) for name in (*folders, *names) if name != ".git"):
            name = str(path.relative_to(folder))
            if path.is_symlink():
                found[name] = os.readlink(path)
            elif path.is_file():
                found[name] = (path.read_bytes(), bool(path.stat().st_mode & 0o100))
    return found


def stamps_in(folder):
    """Enough to tell that nothing was written there. Git renews the time of an object it reuses."""
    files = {path: path.lstat() for path in folder.rglob("*") if not path.is_dir()}
    return {
        path: found.st_size if "objects" in path.parts else found.st_ctime_ns
        for path, found in files.items()
    }


def editable_venv(project):
    """A real one, whose `.pth` file and script name the project's own path."""
    venv = project / ".venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    packages = next(venv.glob("lib/*/site-packages"))
    write(packages, {"__editable__.app.pth": f"{project}/src\n"})
    write(packages, {f"big/m{number}.py": "" for number in range(250)})
    write(venv, {"bin/show": f"#!{venv}/bin/python\nimport app\nprint(app.VALUE)\n"})
    (venv / "bin/show").chmod(0o755)
    return venv
