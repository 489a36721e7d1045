"""Which calls a client may send again after a lost connection, and how long it waits for one."""

_READS = """
    persona_task.inspect persona_task.list persona_task.status persona_task.read persona_task.wait
    persona_task.search persona_goal.get persona_learn.get persona_learn.report
    tasks.inspect tasks.list tasks.get tasks.overview tasks.files tasks.timeline tasks.events
    tasks.search tasks.read tasks.readChunk tasks.readEvents tasks.wait excerpts.list
    approvals.list forget.preview forget.receipts machines.list archive.verify tokens.list
    daemon.info daemon.health lessons.inbox lessons.list lessons.get lessons.recall lessons.health
    goals.list rings.list signals.list candidates.readFile candidates.list candidates.get
    trials.get trials.preview
"""
# The second time, these find their work done.
_SETTLED_BY_THE_FIRST = """
    persona_task.cancel persona_task.retain persona_learn.recall
    tasks.cancel tasks.collect tasks.configureLimits forget.commit
"""
# The daemon stores the caller's key with the effect, and answers a repeat from that.
_KEYED = """
    persona_task.create persona_goal.open persona_goal.start_ring persona_goal.close_ring
    persona_goal.review_ring persona_goal.close persona_learn.signal persona_learn.investigate
    persona_learn.propose persona_learn.revise persona_learn.inbox
"""
# An action that is not named here is sent once.
REPEATABLE = frozenset(f"{_READS} {_SETTLED_BY_THE_FIRST} {_KEYED}".split())

# Their work grows with the archive or with a file.
LONG = frozenset(
    {
        "archive.backup",
        "archive.verify",
        "forget.commit",
        "memory_forget",
        "tasks.archiveFile",
        "persona_task.archive_file",
        "lessons.import",
        "lessons.export",
        "trials.preview",
        "trials.start",
    }
)
ANSWER_SECONDS = 120  # an action that waits does so for at most 50
LONG_ANSWER_SECONDS = 3600
