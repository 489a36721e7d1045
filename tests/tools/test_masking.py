"""No token of a known shape goes to a model, whole or in parts. The owner's bytes stay exact."""

import base64
import json
import random
import textwrap

import pytest

from persona_tasks.system.tokens import mask

TAIL = "Q7x9Lm2Zp4Rt6Vw8Yb1Nc3Kd5Hf0Gj2SaEeU"
TOKENS = {
    "github": "ghp" + f"_{TAIL}",
    "github, fine-grained": "github" + f"_pat_11{TAIL}_{TAIL}",
    "aws": "AKIA" + TAIL[:16].upper(),
    "openai": "sk" + f"-proj-{TAIL}-{TAIL}",
    "anthropic": "sk" + f"-ant-api03-{TAIL}_{TAIL}",
    "deepseek": "sk" + f"-{TAIL}",
    "slack": "xoxb" + f"-1234567890-{TAIL}",
    "google": "AIza" + TAIL[:35],
    "stripe": "sk" + f"_live_{TAIL}",
    "npm": "npm" + f"_{TAIL}",
}
TOKEN = TOKENS["github"]
KEY_LINES = textwrap.wrap(base64.b64encode(random.Random(1).randbytes(1190)).decode(), 64)
PEM = "\n".join(
    ["-----BEGIN RSA PRIVATE" + " KEY-----", *KEY_LINES, "-----END RSA PRIVATE KEY-----"]
)


def read(rig, card, document_id, **more):
    return rig.tool(action="read", taskId=card["taskId"], documentId=document_id, **more)["text"]


@pytest.mark.parametrize("token", TOKENS.values(), ids=list(TOKENS))
def test_a_token_is_masked_with_as_many_characters(token):
    for text in (f"key={token}.", json.dumps(f"line\n{token}"), f"\x1b[31m{token} "):
        assert mask(text) == text.replace(token, "*" * len(token))


def test_what_only_looks_random_stays():
    text = f"task-{'3f9a' * 8} disk-{TAIL} {'ab12' * 16} {KEY_LINES[0]} sk-learn-is-a-long-name-too"
    assert mask(text) == text
    about = f"A file starts with {PEM.splitlines()[0]}, and then has its key."
    assert mask(about) == about


@pytest.mark.parametrize(
    "text", [PEM, json.dumps(PEM), PEM[:500], PEM[500:], json.dumps(PEM[500:])]
)
def test_a_private_key_is_masked_even_if_one_end_is_cut_off(text):
    masked = mask(f"before\n{text}")
    assert masked.startswith("before\n") and len(masked) == len(text) + 7
    assert not any(line in masked for line in KEY_LINES)


def test_every_page_summary_hit_and_excerpt_is_masked_and_the_owners_bytes_are_exact(shared):
    report = f"{'x' * 100} {TOKEN} marmalade\n{PEM}\nmarzipan\n"
    (shared.workspace / "report").write_text(report)
    card = shared.delegate("cat report", title=f"Check {TOKEN}")
    assert shared.report(card) == report
    pages = [
        read(shared, card, card["resultDocumentId"], offset=offset, maxChars=111)
        for offset in range(0, len(report), 111)
    ]
    assert "".join(pages) == mask(report) != report
    shared.retain(card, offset=110, maxChars=700)
    events = [read(shared, card, each["documentId"]) for each in shared.events(card["taskId"])]
    shared.search("marmalade")
    seen = [
        pages,
        events,
        read(shared, card, card["transcriptDocumentId"]),
        shared.tool(action="list"),
        [shared.tool(action="search", query=word)["hits"][0] for word in ("marmalade", "marzipan")],
        shared.call("excerpts.list")["items"][0]["text"],
        shared.learn("recall", query="marmalade")["excerpts"][0],
    ]
    for part in (TOKEN[4:12], TOKEN[-8:], *(line[-12:] for line in KEY_LINES)):
        assert part not in json.dumps(seen)


def test_the_fragments_of_a_streamed_token_are_masked_too(shared):
    (shared.workspace / "said").write_text(f"a {TOKEN} b")
    card = shared.run("with open('said') as f:\n for _ in range(4): say(f.read(11))", "acp")
    lines = [read(shared, card, each["documentId"]) for each in shared.events(card["taskId"])]
    updates = [json.loads(line)["params"]["update"] for line in lines if "_chunk" in line]
    assert "".join(each["content"]["text"] for each in updates) == f"a {'*' * len(TOKEN)} b"
