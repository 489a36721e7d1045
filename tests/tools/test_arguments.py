import httpx2
import pytest

from tests.support.rig import refused

NO_TASK = "task-" + "0" * 32


@pytest.fixture(scope="module")
def card(shared):
    return shared.run("printf 0123456789")


def test_arguments_are_taken_as_models_write_them(shared, card):
    where = {"taskId": card["taskId"], "documentId": card["resultDocumentId"]}
    sloppy = {"offset": "2", "maxChars": 3.0, "expectedSha256": "", "title": None, "limit": 9999}
    assert shared.tool(action="Read", **where, **sloppy)["text"] == "234"
    assert "limits" in shared.tool(action=None, prompt="")
    for task_ids in (card["taskId"], f'["{card["taskId"]}"]'):
        assert shared.tool(action="wait", taskIds=task_ids)["items"] == [card]


@pytest.mark.parametrize(
    ("arguments", "code", "advice"),
    [
        ({"prompt": "true"}, "ACTION_INVALID", "create"),
        ({"action": "run"}, "ACTION_INVALID", "archive_file"),
        ({"action": ["list"]}, "ACTION_INVALID", "archive_file"),
        ({"action": "list", "task_id": "x"}, "INVALID", "taskId"),
        ({"action": "create"}, "INVALID", "prompt"),
        ({"action": "create", "prompt": " \n"}, "INVALID", "blank"),
        ({"action": "create", "prompt": "x" * 16_001}, "INVALID", "16000"),
        ({"action": "create", "prompt": "\udcb2"}, "INVALID", "Unicode"),
        ({"action": "create", "prompt": "x", "worker": "nobody"}, "INVALID", "sh, python"),
        ({"action": "create", "prompt": "x", "workspace": ".."}, "WORKSPACE", "allowed_workspaces"),
        ({"action": "create", "prompt": "x", "workspace": "absent"}, "WORKSPACE", "Create it"),
        ({"action": "create", "prompt": "x", "timeoutSeconds": "nan"}, "INVALID", "timeoutSeconds"),
        ({"action": "create", "prompt": "x", "afterTaskId": NO_TASK}, "NOT_FOUND", NO_TASK),
        ({"action": "list", "limit": -1}, "INVALID", ">= 1"),
        ({"action": "list", "pageCursor": "page-2"}, "CURSOR", "start again"),
        ({"action": "status", "taskId": "../packs"}, "INVALID", "taskId"),
        ({"action": "cancel", "taskId": NO_TASK}, "NOT_FOUND", "List"),
        ({"action": "wait", "taskIds": [NO_TASK]}, "NOT_FOUND", "List"),
        ({"action": "archive_file", "taskId": NO_TASK, "path": "x"}, "NOT_FOUND", "List"),
    ],
)
def test_a_wrong_call_gets_its_code_and_advice(shared, arguments, code, advice):
    with refused(f"TASK_{code}", advice):
        shared.tool(**arguments)


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({"offset": 11}, "PAGE"),
        ({"expectedSha256": "0" * 64}, "SOURCE_CHANGED"),
        ({"documentId": "doc-" + "0" * 32}, "DOCUMENT_NOT_FOUND"),
        ({"taskId": NO_TASK}, "NOT_FOUND"),
    ],
)
def test_a_wrong_read_gets_its_code(shared, card, change, code):
    where = {"taskId": card["taskId"], "documentId": card["resultDocumentId"]}
    with refused(f"TASK_{code}"):
        shared.tool(action="read", **where | change)


def test_allowed_workspaces_widen_the_choice_but_links_do_not(rig):
    for name in ("allowed/project", "other"):
        (rig.folder / name).mkdir(parents=True)
    (rig.workspace / "link").symlink_to(rig.folder / "other")
    rig.configure(allowed_workspaces=[str(rig.folder / "allowed")])
    project = rig.folder / "allowed/project"
    card = rig.tool(action="create", prompt="pwd", workspace=str(project), waitSeconds=30)
    assert rig.report(card) == f"{project}\n"
    with refused("TASK_WORKSPACE"):
        rig.tool(action="create", prompt="pwd", workspace="link")


@pytest.mark.parametrize(
    ("path", "body", "status", "advice"),
    [
        ("tasks.list", b"{", 400, "JSON object"),
        ("tasks.list", b"[]", 400, "JSON object"),
        ("tasks.list", b'{"limit":' + b"[" * 100_000, 400, "nested"),
        ("tasks.list", b" " * 5_000_000, 413, "4,194,304"),
        ("persona_task.create", b"{}", 404, "tasks.list"),
        ("tools/tasks.run", b"{}", 404, "persona_task"),
        ("no/such/route", b"{}", 404, "tasks.list"),
    ],
    ids=range(7),
)
def test_a_bad_request_gets_a_failure_body(shared, card, path, body, status, advice):
    with httpx2.Client(transport=httpx2.HTTPTransport(uds=str(shared.home.socket()))) as http:
        response = http.post(f"http://localhost/api/v1/{path}", content=body)
    assert (response.status_code, response.json()["status"]) == (status, "error")
    assert advice in response.json()["message"]


def test_a_misspelt_caller_field_is_refused_and_null_is_absent(shared):
    with refused("TASK_INVALID", "source_refs"):
        shared.tool({"sessionId": "chat", "source_refs": []}, action="list")
    assert "items" in shared.tool({"sessionId": "chat", "sourceRefs": None}, action="list")


def test_a_wrong_value_is_explained_in_plain_words(shared):
    with refused("TASK_INVALID", "task- and 32 lowercase hex digits"):
        shared.tool(action="status", taskId="task-1")
    with refused("TASK_INVALID", "one of queued, "):
        shared.tool(action="list", status="done")


def test_a_zero_that_can_mean_nothing_is_absent(shared, card):
    zeros = {"timeoutSeconds": 0, "limit": 0, "maxChars": "0", "documentLimit": 0.0, "offset": 0}
    where = {"taskId": card["taskId"], "documentId": card["resultDocumentId"]}
    assert shared.delegate("true", **zeros)["status"] == "completed"
    assert shared.tool(action="read", **where, **zeros)["text"] == "0123456789"
    assert shared.tool(action="list", **zeros)["items"]
    assert "documents" not in shared.tool(action="status", **where, **zeros)
    lesson = {"kind": "diagnosis", "title": "Zero", "statement": "It is absent."}
    saved = shared.learn("propose", **lesson, evidence=[where | {"from": 0, "to": 0}])
    edited = shared.learn("revise", lessonId=saved["lessonId"], title="Nil", expectedVersion=0)
    assert edited["version"] == 2
