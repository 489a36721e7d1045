"""Docs and schemas name all that users can rely on, and describe what really happens."""

import hashlib
import json
import re
import struct
from pathlib import Path

import msgspec
import pytest
import zstandard
from jsonschema import Draft202012Validator
from xxhash import xxh3_64_intdigest

from persona_tasks.cli.main import commands
from persona_tasks.contract.errors import Code
from persona_tasks.settings import DRIVERS, Learning, RemoteWorker, Settings, Temporal
from persona_tasks.tasks.action import Access
from persona_tasks.tasks.table import ACTIONS
from persona_tasks.tools.definitions import offered_tools

ROOT = Path(__file__).parent.parent
TOOL_ACTIONS = [action for action in ACTIONS.values() if action.access is Access.TOOL]


@pytest.mark.parametrize(
    ("page", "names"),
    [
        (
            "settings",
            [
                f
                for shape in (Settings, Learning, Temporal, RemoteWorker, *DRIVERS.values())
                for f in shape.__struct_fields__
            ],
        ),
        ("reference", [re.sub(r"^persona_\w+\.", "", name) for name in ACTIONS]),
        ("reference", [f for a in ACTIONS.values() for f in a.request.__struct_encode_fields__]),
        ("reference", [code.partition("_")[2] for code in Code]),
        ("reference", list(commands.commands)),
    ],
    ids=["settings", "actions", "arguments", "codes", "commands"],
)
def test_everything_public_is_documented(page, names):
    text = "".join(path.read_text("utf-8") for path in ROOT.glob(f"docs/*{page}.md"))
    quoted = re.findall(r"`([^`\n]+)`", text)
    words = {word for span in quoted for word in re.findall(r"[\w.]+", span)}
    assert set(names) - words == set()


@pytest.mark.parametrize("tool", offered_tools(Settings()), ids=lambda tool: tool["name"])
def test_a_tool_schema_offers_exactly_what_its_actions_take(tool):
    own = [action for action in TOOL_ACTIONS if action.name.partition(".")[0] == tool["name"]]
    taken = {name for action in own for name in action.request.__struct_encode_fields__}
    owners_only = {"project"}
    assert taken - owners_only == tool["inputSchema"]["properties"].keys() - {"action"}


def test_all_tool_definitions_together_stay_under_12000_characters():
    assert len(json.dumps(offered_tools(Settings()))) < 12_000


def test_real_replies_match_the_published_schema(shared):
    schema = json.loads((ROOT / "schema/actions.json").read_text())
    Draft202012Validator.check_schema({"$defs": schema["$defs"]})
    card = shared.run("say('hello')", "acp")
    task = {"taskId": card["taskId"]}
    calls = {
        "tasks.inspect": {},
        "tasks.list": {},
        "tasks.get": task,
        "tasks.events": task,
        "tasks.timeline": task,
        "tasks.files": task,
        "tasks.overview": {"largest": 1},
        "forget.preview": {"taskIds": [card["taskId"]]},
        "tasks.cancel": task,
        "tasks.read": task | {"documentId": card["resultDocumentId"]},
    }
    for name, arguments in calls.items():
        shapes = schema["actions"][name]
        for part, value in (("request", arguments), ("reply", shared.call(name, arguments))):
            Draft202012Validator.check_schema(shapes[part])
            Draft202012Validator(shapes[part] | {"$defs": schema["$defs"]}).validate(value)


def read_pack(data):
    """A reader that uses nothing but what docs/storage.md says."""
    magic, version, task, _, checksum = struct.unpack_from("<8sI16sQQ", data)
    assert (magic, version, checksum) == (b"PTASKPAK", 1, xxh3_64_intdigest(data[:36]))
    offset, documents, notes = 44, [], {}
    while data[offset : offset + 4] == b"PTCM":
        _, _, data_bytes, index_bytes, _, checksum = struct.unpack_from("<4sIQIQQ", data, offset)
        start, end = offset + 36, offset + 36 + data_bytes + index_bytes
        frame = data[end - index_bytes : end]
        assert checksum == xxh3_64_intdigest(task + data[offset : offset + 28] + frame, seed=offset)
        index, content = msgspec.msgpack.decode(zstandard.decompress(frame)), b""
        for stored_bytes, _, sha256 in index.get("chunks", []):
            chunk = zstandard.decompress(data[start : start + stored_bytes])
            assert hashlib.sha256(chunk).digest() == sha256
            content, start = content + chunk, start + stored_bytes
        for kind, _, _, size, *_ in index.get("entries", []):
            documents.append((kind, content[:size]))
            content = content[size:]
        notes, offset = notes | index["notes"], end
    return documents, notes


def test_the_storage_page_is_enough_to_read_a_pack(shared):
    card = shared.run("seq 30000 > numbers; echo hello", title="The title")
    shared.call("tasks.archiveFile", taskId=card["taskId"], path="numbers")
    documents, notes = read_pack(shared.home.pack(card["taskId"]).read_bytes())
    listed = shared.call("tasks.get", taskId=card["taskId"])["documents"]
    assert documents == [
        (each["kind"], shared.content(card, each["documentId"])) for each in listed
    ]
    assert (notes["receipt"]["title"], notes["ending"]["status"]) == ("The title", "completed")
