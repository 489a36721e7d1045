"""The calls and bytes with which a model gets the reports of three tasks. No model is involved."""

import msgspec

from tests.support.rig import caller

REPORT_CHARS = (129, 600, 2000)


class Counted:
    def __init__(self, rig):
        self.rig, self.calls, self.bytes = rig, 0, 0

    def __call__(self, **arguments):
        reply = self.rig.tool(caller("chat"), **arguments)
        self.calls += 1
        self.bytes += len(msgspec.json.encode([arguments, reply]))
        return reply


def start_three(tool):
    prompts = (f"sleep {n}; yes | head -c {chars}" for n, chars in enumerate(REPORT_CHARS, 1))
    return [tool(action="create", prompt=prompt)["taskId"] for prompt in prompts]


def one_by_one(tool):
    pending, reports = start_three(tool), []
    while pending:
        waited = tool(action="wait", taskIds=pending)
        pending = waited["pendingTaskIds"]
        for card in waited["items"]:
            where = {"taskId": card["taskId"], "documentId": card["resultDocumentId"]}
            reports.append(tool(action="read", **where)["text"])
    return reports


def all_at_once(tool):
    waited = tool(action="wait", taskIds=start_three(tool), all=True, reportChars=4000)
    return [card["report"]["text"] for card in waited["items"]]


def test_three_reports_with_and_without_report_chars(benchmark, figure, rig):
    without, together = Counted(rig), Counted(rig)
    assert one_by_one(without) == benchmark.pedantic(all_at_once, (together,), rounds=1)
    for name, tool in (("wait and read", without), ("all and reportChars", together)):
        figure(f"three reports by {name}, calls", tool.calls)
        figure(f"three reports by {name}, bytes", tool.bytes)
