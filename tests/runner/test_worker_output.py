import hashlib
import json
import os

import psutil
import pytest

from tests.support.rig import WORKERS

MIB = 1024 * 1024


def read_pages(rig, card, document_id, max_chars):
    text, offset = "", 0
    while offset is not None:
        where = {"taskId": card["taskId"], "documentId": document_id, "offset": offset}
        page = rig.tool(action="read", maxChars=max_chars, **where)
        text, offset = text + page["text"], page["nextOffset"]
    assert hashlib.sha256(text.encode()).hexdigest() == page["sha256"]
    return text


def test_a_lone_surrogate_keeps_its_bytes_in_the_event(shared):
    card = shared.run(r"say('bad \udcb2 half \ud83d'); say('\ude00 joined')", "acp")
    expected = "bad \ufffd half 😀 joined"
    assert read_pages(shared, card, card["resultDocumentId"], 5) == expected
    assert shared.tool(action="status", taskId=card["taskId"])["summary"]["text"] == expected
    assert expected in shared.transcript(card)
    assert any(rb'"bad \udcb2 half \ud83d"' in line for line in shared.lines(card))


def test_cuts_never_split_a_character(shared):
    report = "\ufeff" + "a" * 118 + "😀😀e\u0301" * 9000
    card = shared.run(r"say('\ufeff' + 'a' * 118 + '😀😀e\u0301' * 9000)", "acp")
    assert (card["summary"]["text"], card["summary"]["truncated"]) == (report[:120], True)
    assert read_pages(shared, card, card["resultDocumentId"], 7999) == report


def test_nul_and_invalid_utf8_harm_nothing_after_them(shared):
    card = shared.run(r"raw(b'\xff\xfe\x00\n'); say('a\0b')", "acp", title="x\0y")
    assert (card["title"], shared.report(card)) == ("x\0y", "a\0b")
    (binary,) = [event for event in shared.events(card["taskId"]) if event["text"] is None]
    assert shared.content(card, binary["documentId"]) == b"\xff\xfe\x00"


def test_only_lf_ends_a_line(shared):
    line = "a\u2028b\u2029c\u0085d\re\x0bf\r"
    card = shared.run(f"import sys; sys.stdout.buffer.write({line.encode()!r} + b'\\n')", "python")
    assert shared.lines(card) == [line.encode()]


def test_huge_lines_are_whole_and_replies_stay_small(shared):
    prompt = """
import base64, random
raw(b'a' * 65_537 + b'\\n' + b'b' * 5_000_000 + b'\\n')
for seed in range(20):
    data = base64.b64encode(random.Random(seed).randbytes(1_500_000)).decode()
    update('agent_message_chunk', content={'type': 'image', 'mimeType': 'image/png', 'data': data})
say('small')
"""
    card = shared.run(prompt, "acp")
    assert card["capture"]["complete"] and shared.report(card) == "small"
    large = [event for event in shared.events(card["taskId"]) if event["bytes"] > 65_536]
    assert [event["bytes"] // 2_000_000 for event in large] == [0, 2, *[1] * 20]
    assert shared.content(card, large[0]["documentId"]) == b"a" * 65_537
    assert shared.content(card, large[1]["documentId"]) == b"b" * 5_000_000
    assert len(json.dumps(card)) < 2000
    assert max(len(event["text"]) for event in large) == 4000


def test_noise_among_frames_is_kept_and_ignored(shared):
    noise = [
        b"Welcome!",
        b"\x1b[31mred\x1b[0m",
        b"42",
        b"null",
        b"[]",
        b'{"jsonrpc":"2.0","id":[]}',
    ]
    card = shared.run(f"say('he'); raw(b'\\n\\n'.join({noise!r}) + b'\\n'); say('llo')", "acp")
    assert (card["status"], shared.report(card)) == ("completed", "hello")
    assert [line for line in shared.lines(card) if line in noise] == noise


def test_a_flood_on_stderr_does_not_block_the_reply(shared):
    card = shared.run("sys.stderr.write(('e' * 999 + '\\n') * 5000); say('done')", "acp")
    assert shared.report(card) == "done"
    assert len(shared.events(card["taskId"], "stderr")) == 5000


def test_a_leftover_that_holds_stdout_is_killed(unconfined):
    card = unconfined.run("sleep 600 & echo $!")
    assert card["status"] == "completed"
    assert not psutil.pid_exists(int(unconfined.report(card)))


def test_an_exit_in_mid_character_keeps_the_fragment(shared):
    card = shared.run(r"say('before'); raw(b'{\"cut\": \"\xe4\xb8'); os._exit(0)", "acp")
    *_, said, fragment = shared.lines(card)
    assert b"before" in said and fragment == b'{"cut": "\xe4\xb8'
    assert (card["status"], card["capture"]["complete"]) == ("failed", True)


def test_an_endless_line_is_cut_at_the_stated_limit(rig):
    prompt = "for _ in range(200): raw(b'x' * 2**20)\nraw(b'\\n'); say('after')"
    card = rig.run(prompt, "acp")
    assert rig.report(card) == "after"
    assert card["capture"]["errorCode"] == "TASK_SPOOL_CAPACITY"
    assert max(event["bytes"] for event in rig.events(card["taskId"])) == 48 * MIB


def test_endless_output_takes_bounded_disk_and_stalls_no_other_task(rig):
    rig.configure(spool_bytes=MIB)
    task_id = rig.start("yes 'a line that never stops coming' >&2")
    rig.wait_for_event(task_id, "spool_bytes")
    assert rig.report(rig.run("echo other")) == "other\n"
    assert (rig.home.runs / task_id / "spool").stat().st_size < MIB + 1000
    assert rig.call("tasks.cancel", taskId=task_id)["status"] == "cancelled"


@pytest.mark.parametrize("depth", [900, 100_000])
def test_deep_json_is_kept_as_text(shared, depth):
    head = b'{"jsonrpc":"2.0","method":"session/update","params":'
    card = shared.run(
        f"raw({head!r} + b'[' * {depth} + b']' * {depth} + b'}}\\n'); say('ok')", "acp"
    )
    assert (shared.report(card), card["capture"]["complete"]) == ("ok", True)
    assert head + b"[" * depth + b"]" * depth + b"}" in shared.lines(card)


def test_a_card_is_small_however_much_happened(shared):
    card = shared.run("for n in range(500): tool(str(n), 'o' * 1000)\nsay('r' * 500)", "acp")
    assert shared.card(card["taskId"])["usedBytes"] > 500_000
    assert len(json.dumps(shared.tool(action="status", taskId=card["taskId"]))) < 2000
    assert shared.report(card) == "r" * 500


def test_the_transcript_merges_fragments_and_points_at_clipped_output(shared):
    card = shared.run("say('one '); say('message'); tool('cat', 'o' * 9000); say('end')", "acp")
    transcript = shared.transcript(card)
    assert "## Worker\n\none message\n" in transcript
    assert "o" * 2001 not in transcript
    document_id = transcript.split("it is in ")[1][:36]
    assert b"o" * 9000 in shared.content(card, document_id)


def test_a_jsonl_command_reports_its_last_result_line(shared):
    lines = [{"type": "result", "result": "early"}, {"type": "result", "result": "last"}, {"n": 1}]
    card = shared.run(f"import json\nfor line in {lines}: print(json.dumps(line))", "jsonl")
    assert shared.report(card) == "last"
    assert shared.run("print('{}')", "jsonl")["resultDocumentId"] is None


@pytest.mark.parametrize(("policy", "chosen"), [("allow", "allow_once"), ("deny", "reject_once")])
def test_permissions_follow_the_settings_and_say_why(rig, policy, chosen):
    rig.configure({"acp": WORKERS["acp"] | {"permissions": policy}})
    card = rig.run("say(ask('rm'))", "acp")
    assert rig.report(card) == chosen
    assert f'permissions = "{policy}"' in json.loads(rig.lines(card, "runner")[0])["message"]


def test_a_worker_sees_only_allowed_variables_and_logs_hold_no_task_text(rig):
    passing = {"pass_env": ["FROM_SHELL", "FROM_FILE"], "env": {"FIXED": "3"}}
    rig.configure({"env": {"driver": "command", "command": ["env"], **passing}})
    rig.home.keys.write_bytes(b"\xef\xbb\xbf# keys\r\nFROM_FILE=2\r\nUNNAMED=secret\r\n")
    given = {"PATH": os.environ["PATH"], "FROM_SHELL": "1", "API_TOKEN": "secret"}
    started = rig.cli("run", "canary-words", "--worker", "env", "--json", env=given)
    card = rig.client.wait(json.loads(started.stdout)["taskId"])
    seen = dict(line.split("=", 1) for line in rig.report(card).splitlines())
    seen.pop("LC_CTYPE", None)  # Python adds it where there is no locale
    for name in ("PWD", "GIT_CONFIG_PARAMETERS"):  # the sandbox adds these
        seen.pop(name, None)
    assert seen.keys() == {
        "PATH",
        "HOME",
        "TMPDIR",
        "TMP",
        "TEMP",
        "FROM_SHELL",
        "FROM_FILE",
        "FIXED",
    }
    assert (seen["FROM_SHELL"], seen["FROM_FILE"], seen["FIXED"]) == ("1", "2", "3")
    assert seen["HOME"].startswith(str(rig.home.runs))
    assert "API_TOKEN" not in psutil.Process(rig.daemon_pid).environ()
    rig.stop()
    for path in (rig.home.log, rig.home.catalogue):
        assert b"canary-words" not in path.read_bytes()


def test_the_transcript_keeps_the_end_of_long_output_and_stderr_apart(shared):
    card = shared.run("seq 5000; echo 'the cause' >&2; seq 5001 9000; exit 1")
    transcript = shared.transcript(card)
    assert "\n1\n2\n" in transcript and "\n9000\n" in transcript and "\n4000\n" not in transcript
    assert "## Standard error\n\n```\nthe cause\n```" in transcript


def test_noise_without_a_line_feed_does_not_swallow_the_next_frame(shared):
    card = shared.run("raw(b'50% '); say('done'); raw(b'100% ')", "acp", timeoutSeconds=20)
    assert shared.report(card) == "done"


def test_a_thought_between_messages_starts_a_new_one(shared):
    card = shared.run("say('Let me think.'); think('Hm.'); say('Final.')", "acp")
    assert shared.report(card) == "Final."


def test_a_request_that_we_do_not_serve_gets_an_error(shared):
    asking = "send(id=7, method='fs/read_text_file', params={'sessionId': 's', 'path': '/a'})"
    card = shared.run(f"{asking}; say(sys.stdin.readline())", "acp")
    assert json.loads(shared.report(card))["error"]["code"] == -32601


def test_a_malformed_error_is_still_the_workers_error(shared):
    card = shared.run("send(id=prompt_id, error='no'); sys.stdin.read()", "acp")
    assert "answered with an error" in card["errorMessage"]
