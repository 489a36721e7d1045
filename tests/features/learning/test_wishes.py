"""Words are stored as they were said. Where a key is masked, their author is told."""

import json

import pytest

from tests.support.learning import ok

RANDOM = "a1B2c3D4e5F6g7H8i9J0k1"


def remembered(project, wish):
    """The stored statement, and the hook's reply."""
    reply = project.hook("message", f"remember: {wish}", messageId="1")
    lessons = project.rig.call("lessons.list", lifecycle="proposed", limit=1)["items"]
    own = [each["statement"] for each in lessons if each["scopeId"] == str(project.folder)]
    return "".join(own), reply


@pytest.mark.parametrize(
    "wish",
    [
        "the primary key is order_id_v2, never order_id",
        "use basic utf8mb4 with max_token=4096000",
        "pin sk-learn-0.24.2-compat, and the cache key: 3f2a9c0b1d4e5f60",
        "connect to postgres://app:${DB_PASSWORD}@db with password=$PASS_2024",
        "the secret is DEPLOY_SECRET_2024, and the bearer is user12345",
        "a" * 2000 + "z",
    ],
    ids=lambda wish: wish[:20],
)
def test_a_wish_without_a_key_is_kept_word_for_word(project, wish):
    statement, reply = remembered(project, wish)
    assert (statement, reply["context"]) == (wish, "")


@pytest.mark.parametrize(
    ("lead", "key"),
    [
        ("", f"sk-ant-api03-{RANDOM}"),
        ("用", f"ghp_{RANDOM}"),
        ("", "AKIA" + "A1B2" * 4),
        ("", f"eyJ{RANDOM}.eyJ{RANDOM}.{RANDOM}"),
        ("Authorization: Basic ", "bWU6c2VjcmV0"),
        ("DEEPSEEK_API_KEY=", RANDOM),
        ("the password is ", "hunter2!x"),
        ("", f"-----BEGIN PRIVATE KEY-----\n{RANDOM}\n-----END PRIVATE KEY-----"),
    ],
    ids=range(8),
)
def test_only_the_key_is_masked_and_the_reply_says_so(project, lead, key):
    statement, reply = remembered(project, f"{lead}{key}, and only on staging")
    assert statement == f"{lead}[masked], and only on staging"
    assert "masked" in reply["notice"] and reply["notice"] in reply["context"]


def test_a_wish_that_has_no_room_is_kept_whole_and_the_reply_says_so(project):
    statement, reply = remembered(project, wish := "word " * 6000 + "end")
    assert statement == wish and "no room" in reply["context"]


def test_a_wish_that_the_hook_must_cut_is_refused_to_the_users_face(project, daemon):
    given = {"hook_event_name": "UserPromptSubmit", "session_id": project.session}
    given |= {"cwd": str(project.folder), "prompt": "remember: " + "potoroo " * 10_000}
    printed = json.loads(daemon.cli("hook", input=json.dumps(given)).stdout)
    assert "nothing was kept" in printed["systemMessage"]
    assert daemon.call("lessons.list", query="potoroo")["items"] == []


def test_a_tool_names_the_fields_that_it_masked(project):
    secret, excerpt = f"Use sk-{RANDOM}.", "x" * 1000
    cited = [{"kind": "log", "ref": "build", "excerpt": each} for each in (excerpt, secret)]
    saved = ok(project.try_propose("Plain.", invalidatesWhen=secret, evidence=cited))
    assert saved["maskedFields"] == ["invalidatesWhen", "evidence[1].excerpt"]
    assert project.lesson(saved["lessonId"])["evidence"][0]["excerpt"] == excerpt
    edited = project.revise(saved["lessonId"], "edit", statement=secret)
    signal = project.learn("signal", kind="failure", summary=secret, evidence=cited[:1])
    assert (edited["maskedFields"], signal["maskedFields"]) == (["statement"], ["summary"])
    assert "maskedFields" not in project.try_propose("Plain again.")
