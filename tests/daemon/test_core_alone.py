"""The core needs no feature."""

from persona_tasks.contract.errors import Code
from tests.support.rig import refused
from tests.support.scan import files_holding

WITHOUT_FEATURES = """
import sys
from persona_tasks import feature

feature.NAMES = ()
sys.modules["persona_tasks.features"] = None  # any import of one fails
"""


def test_without_features_a_persona_delegates_reads_and_forgets(rig):
    with rig.serving(WITHOUT_FEATURES):
        card = rig.delegate("echo the-quartz-report")
        where = {"taskId": card["taskId"], "documentId": card["resultDocumentId"]}
        assert rig.tool(action="read", **where)["text"] == "the-quartz-report\n"
        for path in ("/", f"/tasks/{card['taskId']}", f"/forget?task={card['taskId']}", "/memory"):
            page = rig.http().get(path)
            assert page.status_code == 200 and "/inbox" not in page.text
        with refused(Code.ACTION_INVALID):
            rig.call("tasks.search", query="quartz")
        with refused(Code.INVALID, "doneWhen"):
            rig.tool(action="create", prompt="true", doneWhen="It is done.")

        receipt = rig.connection.call_tool("memory_forget", {"taskId": card["taskId"]}, {})
        assert receipt["result"]["localCleanupComplete"]
        with refused(Code.SOURCE_REVOKED):
            rig.tool(action="read", **where)
    assert files_holding("the-quartz-report", rig.home.path) == []


def test_without_features_a_critical_task_waits_for_the_owner(rig):
    with rig.serving(WITHOUT_FEATURES):
        card = rig.tool(action="create", prompt="echo ran", critical=True, waitSeconds=30)
        assert card["status"] == "queued"
        rig.call("approvals.answer", approvalId=card["attention"]["approvalId"], allow=True)
        assert rig.report(rig.client.wait(card["taskId"])) == "ran\n"
