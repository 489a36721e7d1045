"""A secret reaches no file that we write, however a worker prints it."""

import json
import sqlite3
import zipfile
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from persona_tasks.runner.fragments import LineRedactor
from persona_tasks.system.redaction import Redactor, secrets_in
from tests.support.rig import WORKERS, eventually, kill
from tests.support.scan import files_holding

CORE = "Zq7c4n4ry0123456789"
KEY = f'sk/{CORE}"é<\\+end'
MARK = "[redacted:MY_API_KEY]"
GIVEN = {"pass_env": ["MY_API_KEY"], "permissions": "allow"}

EVERY_WAY = r"""
import sqlite3, zstandard
key = os.environ['MY_API_KEY']
raw(b'plain ' + key.encode() + b'\n')
sys.stderr.write(key + '\n'); sys.stderr.flush()
raw(json.dumps({'utf8': key}, ensure_ascii=False).replace('/', '\\/').encode() + b'\n')
raw(b'{"all": "' + ''.join(f'\\u{ord(c):04X}' for c in key).encode() + b'"}\n')
tool('nested', json.dumps({'inner': json.dumps(key)}))
for byte in key.encode() + b'\n':
    raw(bytes([byte])); time.sleep(0.001)
ask(f'use {key}')
for length in (12, 20, None):
    content = [{'type': 'content', 'content': {'type': 'text', 'text': key[:length]}}]
    update('tool_call_update', toolCallId='retold', status='in_progress', content=content)
say('It is ')
for char in key:
    say(char); update('usage_update', used=1)
say(' and ' + key[:9]); time.sleep(0.7); say(key[9:] + '.')

os.chdir(os.environ['HOME'])
remember(f'I saw {key}.')
open(os.environ['TMPDIR'] + '/spill', 'w').write(key)
lines = ''.join(json.dumps({'text': part}) + '\n' for part in (key, key[:15], key[15:]))
open('log.zstd', 'wb').write(zstandard.compress(lines.encode()))
db = sqlite3.connect('history.db', isolation_level=None)
db.execute('PRAGMA journal_mode = WAL'); db.execute('CREATE TABLE t (text, data)')
for _ in range(2):
    db.execute('INSERT INTO t VALUES (?, ?)', ('x' * 4080 + key, key.encode()))
db.execute('DELETE FROM t WHERE rowid = 1')
end(); os._exit(0)
"""


@pytest.fixture
def keyed(rig):
    rig.home.keys.write_text(f"MY_API_KEY='{KEY.replace(chr(92), chr(92) * 2)}'\n")
    rig.configure({name: WORKERS[name] | GIVEN for name in ("acp", "sh")})
    return rig


def test_a_key_that_is_printed_in_every_way_is_only_in_the_keys_file(keyed, tmp_path_factory):
    rig, out = keyed, tmp_path_factory.mktemp("out")
    card = rig.run(EVERY_WAY, "acp")
    assert card["status"] == "completed", rig.transcript(card)
    assert rig.report(card) == f"It is {MARK} and {MARK}."
    assert f"It is {MARK} and {MARK}." in rig.transcript(card)
    in_events = sum(event["text"].count(MARK) for event in rig.events(card["taskId"]))
    assert card["redactions"] == in_events - 1 >= 12  # the notice quotes a redacted request
    assert rig.search(CORE) == []
    rig.cli("backup", out / "backup")
    rig.cli("export", card["taskId"], "--format", "zip", "--output", out / "task.zip")
    zipfile.ZipFile(out / "task.zip").extractall(out)
    for part in (CORE, CORE[:8], CORE[-8:]):
        assert files_holding(part, rig.home.path, out) == [rig.home.keys]

    again = rig.run("say(recall())", "acp", afterTaskId=card["taskId"])
    assert rig.report(again) == f"I saw {MARK}."
    with sqlite3.connect(rig.home.runs / card["taskId"] / "worker/home/history.db") as db:
        assert db.execute("SELECT * FROM t").fetchall() == [("x" * 4080 + MARK, MARK.encode())]


def test_a_key_in_a_request_a_file_or_a_recording_is_redacted_and_counted(keyed):
    rig = keyed
    card = rig.delegate(f"cat <<'END'\n{KEY}\nEND", title=f"Use {KEY}")
    assert (card["title"], rig.report(card), card["redactions"]) == (f"Use {MARK}", f"{MARK}\n", 2)
    padding = b"\xff" * (2**20 - 10)  # so that the key lies across two pieces
    rig.snapshot(card, "dump", padding + KEY.encode() * 2)
    stored = rig.call("tasks.files", taskId=card["taskId"])["items"][-1]
    assert rig.content(card, stored["documentId"]) == padding + MARK.encode() * 2
    assert rig.card(card["taskId"])["redactions"] == 4
    said = {"type": "user", "message": {"role": "user", "content": f"My key is {KEY}"}}
    (rig.workspace / "session.jsonl").write_text(json.dumps(said) + "\n")
    rig.cli("replay", "session.jsonl", check=False)
    rig.learn("propose", kind="fact", title="The key", statement=f"It is {KEY}.")
    used = rig.call("tasks.inspect")["usage"]
    rig.stop()
    assert files_holding(CORE, rig.home.path) == [rig.home.keys]
    assert rig.call("tasks.inspect")["usage"]["bytes"] >= used["bytes"]
    rig.cli("verify")


def test_the_history_is_scrubbed_after_a_killed_runner_too(keyed):
    prompt = "remember(os.environ['MY_API_KEY']); say('ready'); time.sleep(600)"
    task_id = keyed.start(prompt, "acp")
    eventually(lambda: files_holding(CORE, keyed.home.runs))
    kill(keyed.runner(task_id).pid)
    assert keyed.client.wait(task_id)["status"] == "unknown"
    assert files_holding(CORE, keyed.home.path) == [keyed.home.keys]


def test_a_line_that_only_looks_like_a_beginning_arrives_whole_while_the_worker_waits(keyed):
    task_id = keyed.start("say('It ends in s'); until_cancelled()", "acp")
    keyed.wait_for_event(task_id, '"It ends in s"')
    assert keyed.call("tasks.cancel", taskId=task_id)["redactions"] == 0


def test_what_counts_as_a_secret():
    variables = {
        "db_password": "12345678",
        "SHORT_KEY": "1234567",
        "KEYBOARD": "international",
        "MODEL": "a-long-model-name",
        "HTTPS_PROXY": "http://me:p%40ss-word@proxy:3128",
        "DATABASE": "postgres://me:pw@db/app",
        "SIGNING_KEY": "-----BEGIN KEY-----\nfirst-line\nsecond-line\n-----END KEY-----",
    }
    text = "12345678 1234567 international a-long-model-name p@ss-word pw me:pw@db second-line"
    assert Redactor(secrets_in(variables)).text(text) == (
        "[redacted:db_password] 1234567 international a-long-model-name [redacted:HTTPS_PROXY] pw "
        "me:[redacted:DATABASE]@db [redacted:SIGNING_KEY]"
    )


@given(
    st.lists(st.sampled_from([KEY, KEY[:3], f"{KEY[:6]}!", "s", " ", "words ", "😀"]), max_size=8),
    st.lists(st.integers(0, 120), max_size=40),
    st.booleans(),
)
def test_however_a_text_is_cut_it_rejoins_with_markers_for_its_keys(parts, cuts, is_ascii):
    text, redactor = "".join(parts), Redactor({KEY: MARK})
    ends = sorted({0, len(text), *(cut for cut in cuts if cut < len(text))})
    lines, passed = LineRedactor(redactor), []
    for number, (start, end) in enumerate(pairwise(ends)):
        line = json.dumps({"delta": text[start:end], "status": "ends"}, ensure_ascii=is_ascii)
        passed += lines.add(number, line.encode())
    passed += lines.release(everything=True)
    assert [number for number, _ in passed] == list(range(len(ends) - 1))
    assert "".join(json.loads(line)["delta"] for _, line in passed) == text.replace(KEY, MARK)
    assert redactor.count == text.count(KEY)
