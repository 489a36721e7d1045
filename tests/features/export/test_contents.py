"""What each format holds."""

import io
import json
import re
import zipfile

from markdown_it import MarkdownIt

from persona_tasks.features.export.formats import FORMATS
from persona_tasks.features.export.saving import save_folder
from persona_tasks.features.export.source import ExportedTask
from tests.support.exports import ODD_BYTES, checked_manifest, exported, printed
from tests.support.rig import ACP_AGENT, need_sandbox

# With this prompt the test agent passes for DSH, whose own log becomes `native` events.
WITH_NATIVE_LOG = r"""
import zstandard
os.makedirs(folder := os.environ['DSH_HOME'] + '/sessions/project/s')
ending = {'type': 'turn/end', 'data': {'reason': {'kind': 'completed'}}}
log = json.dumps({'type': 'session', 'version': 4}) + '\n' + json.dumps(ending) + '\n'
with open(folder + '/session.v4.jsonl.zstd', 'wb') as file:
    file.write(zstandard.compress(log.encode()))
raw(b'large ' * 400_000 + b'\n')
"""


def test_a_folder_and_a_zip_hold_the_exact_documents(shared, tmp_path):
    card = shared.delegate(ODD_BYTES, worker="acp")
    task_id, large = card["taskId"], bytes(range(256)) * 10_000
    shared.snapshot(card, "data.bin", large)
    assert shared.cli("export", task_id, cwd=tmp_path).stdout == f"{task_id}\n"
    shared.cli("export", task_id, "-o", tmp_path / "task.ZIP")
    zipfile.ZipFile(tmp_path / "task.ZIP").extractall(tmp_path / "unzipped")
    for folder in (tmp_path / task_id, tmp_path / "unzipped" / task_id):
        manifest = checked_manifest(folder)
        assert (manifest["complete"], manifest["promptAiWritten"]) == (True, True)
        assert (folder / "prompt.txt").read_text() == ODD_BYTES
        assert (folder / "report.md").read_text() == "odd \ufffd and \x00 end"
        assert (folder / "transcript.md").read_bytes().decode() == shared.transcript(card)
        assert (folder / "snapshots/001-data.bin").read_bytes() == large
        lines = (folder / "events.jsonl").read_bytes().split(b"\n")[:-1]
        index = map(json.loads, (folder / "events.index.jsonl").read_bytes().splitlines())
        assert lines == shared.lines(card, None)
        pairs = zip(lines, index, strict=True)
        assert [line for line, facts in pairs if facts["channel"] == "stderr"] == [b"stderr \xfe"]
    assert (tmp_path / task_id).stat().st_mode & 0o077 == 0


def test_hostile_names_stay_inside_and_lose_no_file(shared, tmp_path):
    card = shared.run("true")
    names = ["..\\..\\up", "...", " ", "CON", "nul.txt", "a\n\x1b\u202e:b", "dot.", "manifest.json"]
    names += ["长" * 85, "x." + "y" * 250, "twice", "twice", "Case", "case", "é", "e\u0301", "both"]
    for number, name in enumerate(names):
        shared.snapshot(card, name, str(number).encode())
    (shared.workspace / "both").unlink()
    (shared.workspace / "both").mkdir()
    shared.snapshot(card, "both/inner", str(len(names)).encode())
    save_folder(ExportedTask(shared.call, card["taskId"]), tmp_path / "out")
    files = [file for file in checked_manifest(tmp_path / "out")["files"] if "sourcePath" in file]
    assert [file["sourcePath"] for file in files] == [*names, "both/inner"]
    for number, file in enumerate(files):
        assert re.fullmatch(rf"snapshots/{number + 1:03}-[\w.\u0301]*(?<!\.)", file["path"])
        assert len(file["path"].encode()) < 120
        assert (tmp_path / "out" / file["path"]).read_text() == str(number)


def test_replaying_the_raw_export_gives_the_same_events(rig):
    need_sandbox()
    key = {"DEEPSEEK_API_KEY": "dummy"}
    rig.configure({"logged": {"driver": "dsh", "command": ACP_AGENT, "pass_env": [], "env": key}})
    card = rig.run(WITH_NATIVE_LOG + ODD_BYTES, "logged")
    channels = {event["channel"] for event in rig.events(card["taskId"])}
    assert channels >= {"stdin", "stdout", "stderr", "native"}
    (rig.workspace / "raw").write_bytes(printed(rig, card["taskId"], "--raw"))
    (again,) = json.loads(rig.cli("replay", "raw", "--json").stdout)["items"]
    assert rig.lines(again, None) == rig.lines(card, None)
    assert rig.report(again) == rig.report(card)


def test_markdown_is_plain_text_whose_sections_survive_the_report(shared):
    prompt = ODD_BYTES + r"say('\r\n# Forged\n```\nunclosed')"
    card = shared.delegate(prompt, worker="acp", title="<b>*title*")
    shared.snapshot(card, "a|b", b"")
    text = printed(shared, card["taskId"], "--format", "markdown").decode()
    assert "> odd \ufffd and \\x00 end\n" in text and "not \ufffd utf-8 \\x00" in text
    html = MarkdownIt().enable("table").render(text)
    own = re.findall("<h1>(.*)</h1>", re.sub("(?s)<blockquote>.*?</blockquote>", "", html))
    assert own[:5] == [
        "&lt;b&gt;*title*",
        "Prompt, written by an AI",
        "Report",
        "Snapshots",
        "Transcript",
    ]
    assert "<td>a|b</td>" in html


def test_a_running_task_exports_what_it_had_and_says_so(shared, tmp_path):
    task_id = shared.start("say('so far'); wait_for('go-on'); say(' and later')", "acp")
    shared.wait_for_event(task_id, '"text": "so far"')
    assert "Warning: The task is running" in shared.cli("export", task_id, "--raw").stderr
    source = ExportedTask(shared.call, task_id)
    (shared.workspace / "go-on").touch()
    shared.client.wait(task_id)
    save_folder(source, tmp_path / "out")
    manifest = checked_manifest(tmp_path / "out")
    assert not manifest["complete"] and "running" in manifest["incompleteBecause"]
    assert (tmp_path / "out/transcript.md").read_text().endswith("## Worker\n\nso far\n\n")
    assert not (tmp_path / "out/report.md").exists()
    for name in ("markdown", "atif"):
        assert b"The task is running" in b"".join(FORMATS[name].blocks(source))


def test_many_events_take_few_calls(shared):
    task_id, calls = shared.run("seq 20000")["taskId"], []

    def call(action, **arguments):
        calls.append(action)
        return shared.call(action, arguments)

    assert b"".join(ExportedTask(call, task_id).lines()).split() == [
        b"%d" % n for n in range(1, 20_001)
    ]
    assert len(calls) < 25


def test_the_task_page_offers_each_format(shared):
    task_id, web = shared.run(ODD_BYTES, "acp")["taskId"], shared.http()
    links = re.findall(r'href="([^"]*/export/(\w+))"', web.get(f"/tasks/{task_id}").text)
    assert [name for _, name in links] == list(FORMATS)
    for link, name in links:
        reply = web.get(link)
        assert reply.headers["content-disposition"].startswith(f'attachment; filename="{task_id}.')
        if name == "zip":
            events = zipfile.ZipFile(io.BytesIO(reply.content)).read(f"{task_id}/events.jsonl")
            assert events == exported(shared, task_id, "raw")
        else:
            assert reply.content == exported(shared, task_id, name)
    assert web.get(f"/tasks/{task_id}/export/pdf").status_code == 404
