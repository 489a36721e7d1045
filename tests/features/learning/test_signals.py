import pytest

from persona_tasks.features.learning.masking import masked
from persona_tasks.features.learning.signals import rules
from tests.support.learning import cite, code, ok

STUMBLING = """
def call(n, command, output, status='completed'):
    update('tool_call', toolCallId=str(n), title='bash', rawInput={'command': command})
    text = [{'type': 'content', 'content': {'type': 'text', 'text': output}}]
    update('tool_call_update', toolCallId=str(n), status=status, content=text)
call(0, 'ls', 'fine [exit code: 0]')
for n in (1, 2, 3):
    call(n, 'make', f'no rule {n}\\n[exit code: 2]')
call(4, 'oops', 'Invalid arguments: path is required', 'failed')
say('All done.')
"""


def test_rules_catch_endings_failed_commands_misuse_retries_and_loops(project):
    project.delegate("echo fine; echo warning >&2")
    assert project.signals() == []
    failed = project.delegate("echo working; echo 'port 80 is taken' >&2; exit 3", doneWhen="Up.")
    (signal,) = project.signals()
    assert (signal["kind"], signal["origin"], signal["state"]) == ("failure", "task", "open")
    assert (signal["taskId"], signal["ringId"]) == (failed["taskId"], failed["ringId"])
    assert [each["quote"] for each in signal["checked"]] == ["port 80 is taken"]
    assert signal["triage"] | {"rationale": ""} == {
        "target": None,
        "score": 0.3,
        "rationale": "",
        "policy": "triage-1",
    }

    assert project.delegate(STUMBLING, worker="acp")["status"] == "completed"
    found = {each["kind"]: each for each in project.signals()[1:]}
    assert list(found) == ["failure", "tool_misuse", "retry", "loop"]
    assert [len(each["evidence"]) for each in found.values()] == [3, 1, 2, 1]
    assert (found["tool_misuse"]["state"], found["tool_misuse"]["triage"]["target"]) == (
        "triaged",
        "skill",
    )


@pytest.mark.parametrize(
    ("message", "kinds"),
    [
        ("No, use the other port.", ["correction"]),
        ("That’s wrong. From now on use tabs.", ["correction", "preference"]),
        ("不对，应该用 8080", ["correction"]),
        ("以后都用中文回答", ["preference"]),
        ("Perfect, thanks", ["reinforcement"]),
        ("太好了", ["reinforcement"]),
        ("Nothing is wrong with the nodes; find a perfect hash.", []),
        ("你看看对不对？", []),
    ],
)
def test_keywords_in_english_and_chinese(message, kinds):
    assert [kind for kind, _ in rules.in_message(message)] == kinds


@pytest.mark.parametrize(
    "text",
    [
        "use sk-abcdefghijklmnop1234 here",
        "Authorization: Bearer abcdefghijklmnop1234",
        'API_KEY="abcdefghijklmnop1234"',
        "密码是abcdefghijklmnop1234",
        "postgres://me:abcdefghijklmnop1234@db/x",
        "-----BEGIN RSA PRIVATE KEY-----\nabcdefghijklmnop1234",
    ],
)
def test_secrets_are_masked(text):
    assert "abcdefghijklmnop1234" not in masked(text) and "[masked]" in masked(text)


@pytest.mark.parametrize(
    "text",
    [
        "The key is missing from the table.",
        "Use basic authentication-headers.",
        "The token: expired",
    ],
)
def test_prose_about_keys_is_left_alone(text):
    assert masked(text) == text


def test_the_agent_adds_detail_to_what_a_hook_caught(project):
    project.hook("message", "How do I build it?", messageId="1")
    for _ in range(2):
        project.hook("message", "No, that's wrong: use make.", messageId="2")
    reply = project.learn(
        "signal", project.caller("1", "2"), kind="correction", summary="Use make."
    )
    (signal,) = project.signals()
    assert (reply["signalId"], reply["duplicate"], signal["detail"]) == (
        signal["signalId"],
        True,
        "Use make.",
    )
    assert signal["checked"][0]["excerpt"] == "No, that's wrong: use make."
    assert code(project.learn("signal", kind="drift", summary="No message.")) == "EVIDENCE_REQUIRED"


def test_a_correction_is_triaged_beside_what_was_in_play_and_then_investigated(project, daemon):
    lesson_id = project.accepted("Wombats use port 80.")
    project.recall("wombats")
    for number in "12":
        project.hook("message", "You are wrong about that.", messageId=number)
    wrong, ignored = project.signals()
    assert (wrong["state"], wrong["triage"]["target"]) == ("triaged", "skill")
    assert (wrong["lessonsInPlay"], wrong["lessons"][0]["lessonId"]) == ({lesson_id: 2}, lesson_id)
    daemon.call("signals.judge", signalId=wrong["signalId"], agrees=False)

    def investigate(signal, cause):
        found = {
            "cause": cause,
            "behaviour": "It used port 80.",
            "versionUsed": "2",
            "fixSource": "user",
        }
        reply = project.learn(
            "investigate", signalId=signal["signalId"], lessonId=lesson_id, **found
        )
        return code(reply) or reply["state"]

    assert investigate(ignored, "not_followed") == "closed"
    assert project.lesson(lesson_id)["uses"][0]["followed"] is False
    assert code(project.try_propose("x", signalIds=[ignored["signalId"]])) == "INVALID_TRANSITION"
    assert [investigate(wrong, "wrong_guidance") for _ in range(2)] == [
        "investigated",
        "INVALID_TRANSITION",
    ]
    fix = project.lesson(project.propose("Wombats use 8080.", signalIds=[wrong["signalId"]]))
    assert fix["evidence"][0]["excerpt"] == "You are wrong about that."
    assert (project.signals()[0]["state"], project.signals()[0]["ownerAgrees"]) == ("used", False)


def test_other_triage_rules_and_an_unchecked_success(project, source):
    def raised(kind, start, **more):
        reply = ok(
            project.learn(
                "signal", kind=kind, summary="Seen.", evidence=[cite(source, start)], **more
            )
        )
        return reply["state"], reply["target"]

    assert raised("correction", 1, target="memory") == ("triaged", "memory")
    anomalies = [raised("extraction_anomaly", start) for start in range(3)]
    assert anomalies == [("open", None), ("open", None), ("triaged", "meta")]
    assert raised("success", 1) == ("closed", None)


def test_a_signal_whose_evidence_has_changed_is_void(project):
    (project.folder / "log").write_text("one")
    signal = project.learn(
        "signal", kind="failure", summary="Seen.", evidence=[{"kind": "file", "ref": "log"}]
    )
    (project.folder / "log").write_text("other")
    found = {"cause": "missing_guidance", "behaviour": "x", "versionUsed": "none"}
    assert (
        code(project.learn("investigate", signalId=signal["signalId"], **found))
        == "INVALID_TRANSITION"
    )
    assert project.signals()[0]["state"] == "void"


def test_a_question_that_starts_with_remember_is_no_wish(project):
    project.hook("message", "Remember that quoll bug? Fix it.", messageId="1")
    project.hook("message", "Remember that quolls bite.", messageId="2")
    found = project.recall("quoll", history=True).values()
    assert [each["statement"] for each in found] == ["quolls bite."]


def test_remember_is_a_proposal_unless_the_owner_is_known_to_speak(project, daemon):
    for _ in range(2):
        project.hook("message", "记住：部署前先跑 kakapo 测试", messageId="1")
    (lesson,) = project.recall("kakapo", history=True).values()
    assert (lesson["statement"], lesson["caveats"]) == ("部署前先跑 kakapo 测试", ["unreviewed"])
