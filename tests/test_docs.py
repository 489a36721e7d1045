"""The manual's links, commands and settings work, and the schemas describe what really happens."""

import hashlib
import json
import re
import shlex
import struct
from pathlib import Path

import click
import msgspec
import zstandard
from jsonschema import Draft202012Validator
from xxhash import xxh3_64_intdigest

from persona_tasks.cli.main import commands
from persona_tasks.daemon.assembly import all_actions
from persona_tasks.settings import Settings, load_settings
from persona_tasks.tasks.action import Access
from persona_tasks.tools.definitions import all_tools, offered_tools

ROOT = Path(__file__).parent.parent


PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])


def anchors_of(page):
    headings = re.findall(r"(?m)^#+ (.*)", re.sub(r"(?s)```.*?```", "", page.read_text("utf-8")))
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


def examples(language):
    for page in PAGES:
        for block in re.findall(rf"(?s)```{language}\n(.*?)```", page.read_text("utf-8")):
            yield page.name, block


def test_every_link_leads_to_its_file_heading_or_test_and_every_page_has_one():
    broken, linked = [], {ROOT / "README.md"}
    for page in PAGES:
        for label, path, anchor in re.findall(
            r"\[([^]]*)\]\(([^)#\s]*)#?([^)\s]*)\)", page.read_text("utf-8")
        ):
            target = (page.parent / path).resolve() if path else page
            linked.add(target)
            test = re.fullmatch(r"`(test_\w+)`", label)
            if (
                not target.exists()
                or (anchor and anchor not in anchors_of(target))
                or (test and f"def {test[1]}(" not in target.read_text("utf-8"))
            ):
                broken.append(f"{page.name}: {label} {path}#{anchor}")
    assert broken == []
    assert {page.resolve() for page in PAGES} - {path.resolve() for path in linked} == set()


def test_every_command_in_an_example_exists_with_its_options():
    lines = [
        (name, found)
        for name, block in examples("sh")
        for found in re.findall(r"(?m)^persona-tasks ([^&>\n]*)", block)
    ]
    assert len(lines) > 60
    for name, line in lines:
        command, words = commands, shlex.split(line, comments=True)
        while words:  # the parser refuses an unknown option, and reads no file
            context = click.Context(command, info_name=name)
            words = command.make_parser(context).parse_args(words)[1]
            assert isinstance(command, click.Group) or not words, (name, line)
            if words:
                command = command.get_command(context, words.pop(0))
                assert command, (name, line)


def test_every_example_of_settings_is_accepted(tmp_path):
    ours = [each for each in examples("toml") if not re.search(r"mcp_servers|\[\[case", each[1])]
    assert len(ours) > 10
    for _, block in ours:
        has_workers = "[workers." in block
        path = tmp_path / "config.toml"
        path.write_text(block if has_workers else f"{block}\n[workers.deepseek]\ndriver = 'dsh'\n")
        load_settings(path)


def test_each_tool_offers_the_requests_that_its_actions_take():
    offered = {
        tool.full_name(action): request.__struct_fields__
        for tool in all_tools().values()
        for action, request in tool.requests.items()
    }
    taken = {
        name: action.request.__struct_fields__
        for name, action in all_actions().items()
        if action.access is Access.TOOL
    }
    assert offered == taken


def test_all_tool_definitions_together_stay_short():
    assert len(json.dumps(offered_tools(Settings()))) <= 12_000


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
    """A reader that uses nothing but what docs/reference/storage.md says."""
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
