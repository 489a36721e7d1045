"""DeepSeek Harness: the native plugin, in the patch file that applies to all of its profiles."""

from pathlib import Path
from typing import Any, NamedTuple

from yaml import Node, SequenceNode

from persona_tasks.connect import files, yaml_list
from persona_tasks.connect.files import FileEdit
from persona_tasks.connect.host import SERVER, Registration, server_command, words
from persona_tasks.home import Home

NEXT_STEP = "Start DSH with DSH_HOME set to that file's folder, and ask it to delegate something."
apply = FileEdit.write

_PLUGIN = Path(__file__).absolute().with_name("dsh_plugin") / "index.mjs"


class _Place(NamedTuple):
    patches: SequenceNode
    patch: Node
    rows: SequenceNode
    row: Node


def registration() -> Registration | None:
    row = files.examine(_path(), _row)
    if row is None:
        return None
    config = row.get("config")
    command = config.get("command") if isinstance(config, dict) else None
    return Registration(_path(), words(command), str(row.get("name")))


def connect(home: Home) -> list[FileEdit]:
    config = {"command": server_command(home), "socket": str(home.socket())}
    wanted = {"name": str(_PLUGIN), "config": config}

    def edit(text: str) -> str:
        edited = text
        for name, value in wanted.items():
            place = _find(edited)
            node = place and yaml_list.field(place.row, name)
            if node is None:
                row = {"id": SERVER, **wanted}
                edited = yaml_list.append(_without_row(edited), {"insert": [row]})
            elif yaml_list.strings(node) != value:
                edited = yaml_list.replace(edited, node, value)
        return _checked(text, edited)

    return files.plan(_path(), edit)


def disconnect() -> list[FileEdit]:
    return files.plan(_path(), lambda text: _checked(text, _without_row(text)))


def _path() -> Path:
    return files.folder_from("DSH_HOME", "~/.dsh") / "cordis.patch.yml"


def _find(text: str) -> _Place | None:
    if (patches := yaml_list.parse(text)) is None:
        return None
    for patch in patches.value:
        if isinstance(rows := yaml_list.field(patch, "insert"), SequenceNode):
            for row in rows.value:
                if yaml_list.strings(yaml_list.field(row, "id")) == SERVER:
                    return _Place(patches, patch, rows, row)
    return None


def _row(text: str) -> Any:
    place = _find(text)
    return place and yaml_list.strings(place.row)


def _without_row(text: str) -> str:
    if (place := _find(text)) is None:
        return text
    if len(place.rows.value) > 1:
        return yaml_list.remove(text, place.rows, place.row)
    return yaml_list.remove(text, place.patches, place.patch)


def _checked(text: str, edited: str) -> str:
    """An alias has the offsets of its anchor, so an edit beside one could go astray."""
    if _others(edited) != _others(text):
        raise ValueError("its layout cannot be edited safely; write it as a plain list")
    return edited


def _others(text: str) -> list[Any]:
    return yaml_list.strings(yaml_list.parse(_without_row(text))) or []
