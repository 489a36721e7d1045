import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.history import START, Claude, Codex, run_import
from tests.support.rig import refused

REPORTS = {
    "meeting": "明天下午三点开项目评审会议",
    "snake": "The bug is in parse_config, in src/app/loader.py.",
    "camel": "GitHub's client calls readRetryPolicy twice.",
    "apart": "We parse the file, and then the config is stored.",
    "stems": "The tests were running slowly because the café's cache was cold.",
    "alike": "A category for them: cats, and themes.",
    "mixed": "修复了README里的安装步骤",
}


def report(rig, text, title="title"):
    (rig.workspace / "report").write_text(text)
    return rig.run("cat report", title=title)


def replay(rig, events):
    (path := rig.folder / "log.jsonl").write_text("\n".join(map(json.dumps, events)))
    return rig.call("tasks.replay", path=path, waitSeconds=50)


def text_at(rig, hit):
    where = {name: hit[name] for name in ("taskId", "documentId", "offset")}
    return rig.tool(action="read", maxChars=hit["matchChars"], **where)["text"]


@pytest.fixture(scope="module")
def filled(shared):
    for title, text in REPORTS.items():
        report(shared, text, title)
    return shared


@pytest.mark.parametrize(
    ("query", "titles", "matched"),
    [
        ("项目", ["meeting"], "项目"),
        ("项目评审", ["meeting"], "项目评审"),
        ("议", ["meeting"], "议"),
        ("评审会议是什么时候？", ["meeting"], None),
        ("“评审项目”", [], None),
        ('"README里的安装"', ["mixed"], "README里的安装"),
        ("readme 安装", ["mixed"], None),
        ("parse_config", ["snake", "apart"], "parse_config"),
        ("app/loader.py", ["snake"], "app/loader.py"),
        ("loader", ["snake"], "loader"),
        ("readRetryPolicy", ["camel"], "readRetryPolicy"),
        ("retry", ["camel"], "Retry"),
        ("github", ["camel"], "GitHub"),
        ("Why does it run?", ["stems"], "running"),
        ("cafe", ["stems"], "café"),
        ("cat", ["alike"], "cats"),
        ("theme", ["alike"], "themes"),
        ("unicorn cold", ["stems"], "cold"),
        ('"config is stored" bug', ["apart"], "config is stored"),
        ('"stored config"', [], None),
    ],
)
def test_a_query_finds_the_right_reports_and_the_place(filled, query, titles, matched):
    hits = filled.search(query, kind="final_report")
    assert [hit["title"] for hit in hits] == titles
    assert matched is None or text_at(filled, hits[0]) == matched


SYNTAX = ['"', "*", "NEAR(", ")", "AND", "OR", "NOT", "-", "^", ":", "{said}", " ", "\0", "项", "x"]


@given(st.lists(st.sampled_from(SYNTAX) | st.text(max_size=3), min_size=1).map("".join).filter(len))
def test_no_query_is_a_syntax_error(filled, query):
    assert filled.call("tasks.search", query=query).keys() == {"hits", "indexComplete"}


def test_what_events_say_is_found_but_not_their_keys_or_base64(shared):
    image = "QUJD" * 50 + "/hidden/" + "QUJD" * 50
    said = "[say(part) for part in ('The zep', 'pelin ', '降', '落 \\udcb2')]"
    unknown = r"""raw(b'{"novelkey": ["quokka"]}\n')"""
    prompt = f"tool('ls', 'wombat {image}'); {said}; {unknown}"
    (shared.workspace / "script").write_text(prompt)
    within = {"taskId": shared.run("exec(open('script').read())", "acp")["taskId"]}
    for word, matched in {"wombat": "wombat", "quokka": "quokka", "zeppelin": "zep"}.items():
        (hit,) = shared.search(word, kind="session_event", **within)
        assert word in hit["snippet"] and text_at(shared, hit) == matched
    (hit,) = shared.search("降落", kind="session_event", **within)
    assert (text_at(shared, hit), hit["snippet"]) == ("\\u964d", "The zeppelin 降落 \ufffd")
    assert [hit["kind"] for hit in shared.search("zeppelin", **within)] == ["final_report"]
    assert shared.search("sessionUpdate jsonrpc novelkey hidden", **within) == []


def test_a_match_in_a_neighbouring_event_raises_the_rank(shared):
    said = ["kayak one", "x", "Where was the lagoon?", "kayak two", "x", "kayak six"]
    card = replay(shared, [{"note": text} for text in said])
    hits = shared.search("kayak lagoon", taskId=card["taskId"])
    assert [hit["seq"] for hit in hits[:2]] == [4, 3]


def test_a_phrase_is_found_anywhere_in_a_large_snapshot(shared):
    text = "".join(f"word{number} " for number in range(400_000))
    card = shared.run("true")
    shared.snapshot(card, "ledger-notes.txt", text.encode())
    near_the_batch_edge = text[2**21 - 30 : 2**21].split()[1]
    for first in (*range(240, 270), int(near_the_batch_edge[4:]), 399_995):
        phrase = " ".join(f"word{first + step}" for step in range(5))
        assert [hit["offset"] for hit in shared.search(f'"{phrase}"')] == [text.index(phrase)]
    assert shared.search("ledger")[0]["name"] == "ledger-notes.txt"


def test_rare_words_outweigh_common_ones_however_many_passages_have_those(shared):
    events = [{"note": "alpha beta" if n % 2 else "alpha gamma"} for n in range(8000)]
    events[10], events[5000] = {"note": "omega alpha beta"}, {"note": "omega gamma delta"}
    task_id = replay(shared, events)["taskId"]
    assert [hit["seq"] for hit in shared.search("alpha beta omega", limit=2)] == [11, 5001]
    assert {hit["snippet"] for hit in shared.search("beta alpha", taskId=task_id)} == {"alpha beta"}
    assert len(shared.search("beta gamma")) == 5


def test_the_tool_and_the_command_search_too(filled):
    with filled.persona() as persona:
        result = persona.result({"action": "search", "query": "项目"})
    (hit,) = result.meta["persona-tasks/navigation"]["hits"]
    assert hit.keys() == {"taskId", "documentId", "kind", "offset"}
    assert REPORTS["stems"] in filled.cli("search", "cold", "cache", "--kind", "report").stdout
    with refused("TASK_INVALID", "final_report"):
        filled.search("x", kind="report")
    with refused("TASK_NOT_FOUND"):
        filled.search("x", taskId="task-" + "0" * 32)


def test_the_last_word_of_a_long_question_counts(filled):
    preamble = " ".join(f"filler{number}" for number in range(50))
    assert [hit["title"] for hit in filled.search(f"{preamble} café")][:1] == ["stems"]


def test_full_width_letters_match_their_plain_forms(shared):
    card = report(shared, "使用ＰｏｓｔｇｒｅＳＱＬ１６，or plain Redis7")
    for query, matched in {
        "postgresql16": "ＰｏｓｔｇｒｅＳＱＬ１６",
        "ｒｅｄｉｓ７": "Redis7",
    }.items():
        (hit,) = shared.search(query, taskId=card["taskId"], kind="final_report")
        assert text_at(shared, hit) == matched


def test_a_long_message_is_one_hit_and_filters_narrow_the_hits(shared, tmp_path):
    day = 86_400_000
    first = Claude("first", tmp_path / "a").talk(
        "A dugong?", "The dugong. " + "Filler dugong. " * 2000
    )
    second = Codex("second", tmp_path / "b", at=START + 9 * day).talk("No dugong.")
    for each in (first, second):
        run_import(shared, each.write(tmp_path / f"{each.id}.jsonl"))
    shared.run("true # dugong")

    def speakers(**more):
        return sorted(
            f"{hit['worker']} {hit['speaker']}" for hit in shared.search("dugong", **more)
        )

    assert speakers() == ["claude agent", "claude person", "codex person", "sh owner"]
    assert speakers(project=str(tmp_path / "a")) == speakers(until="2025-01-05") == speakers()[:2]
    assert (
        speakers(worker="codex")
        == speakers(status="failed", since="2025-01-05", until="30d")
        == ["codex person"]
    )
    assert speakers(origin="command_line") == speakers(since="1h") == ["sh owner"]
    assert shared.search("dugong", worker="codex")[0]["saidAt"] == second.at
    assert (
        "· person · 2025-01-" in shared.cli("search", "dugong", "--project", tmp_path / "b").stdout
    )
    page = shared.http().get("/search", params={"q": "dugong", "worker": "codex"}).text
    assert page.count('class="hit"') == 1
