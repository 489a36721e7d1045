"""Short ways to export a task."""

import hashlib
import json
import subprocess

from persona_tasks.features.export.formats import FORMATS
from persona_tasks.features.export.source import ExportedTask
from tests.support.rig import PROGRAM

# An ACP prompt: a lone surrogate and NUL in the report, and lines that are not UTF-8.
ODD_BYTES = r"""
raw(b'not \xff utf-8 \x00\r\n')
os.write(2, b'stderr \xfe\n')
tool('look \udcb2', 'seen \udcb2 \x00')
say('odd \udcb2 and \x00 end')
"""


def exported(rig, task_id, name):
    return b"".join(FORMATS[name].blocks(ExportedTask(rig.call, task_id)))


def export_command(rig, *arguments):
    return [PROGRAM, "--home", rig.home.path, "export", *arguments]


def printed(rig, *arguments):
    return subprocess.run(export_command(rig, *arguments), capture_output=True, check=True).stdout


def checked_manifest(folder):
    """The manifest, once it is seen to list exactly the folder's files and their SHA-256s."""
    manifest = json.loads((folder / "manifest.json").read_bytes())
    found = {
        str(path.relative_to(folder)): hashlib.sha256(path.read_bytes()).hexdigest()
        for path in folder.rglob("*")
        if path.is_file() and path != folder / "manifest.json"
    }
    assert {file["path"]: file["sha256"] for file in manifest["files"]} == found
    return manifest
