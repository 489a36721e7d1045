"""The one table of actions. It drives dispatch, routes, roles and the generated schemas."""

from persona_tasks.access import actions as tokens
from persona_tasks.features.learning.plugin import LEARNING_ACTIONS
from persona_tasks.features.remote import actions as cluster
from persona_tasks.features.search import actions as search
from persona_tasks.tasks.action import Access, Action
from persona_tasks.tasks.actions import approvals, browse, documents, event_bytes, timeline, work
from persona_tasks.tasks.actions import budgets as operate
from persona_tasks.tasks.actions import excerpts as memory

_TOOL, _OWNER, _FEED, _SOCKET = Access.TOOL, Access.OWNER, Access.FEED, Access.SOCKET

ACTIONS = {
    action.name: action
    for action in (
        Action("persona_task.inspect", _TOOL, operate.inspect, "Limits, usage and workers."),
        Action("persona_task.create", _TOOL, work.create, "Delegate a task."),
        Action("persona_task.list", _TOOL, browse.list_page, "Cards, newest first."),
        Action("persona_task.status", _TOOL, browse.status, "A card, and its documents if asked."),
        Action("persona_task.read", _TOOL, documents.read, "A page of a document's text."),
        Action("persona_task.cancel", _TOOL, work.cancel, "Ask a task to stop."),
        Action("persona_task.archive_file", _TOOL, documents.archive_file, "Snapshot a file."),
        Action("persona_task.wait", _TOOL, work.wait, "Wait until any of some tasks is ready."),
        Action("persona_task.retain", _TOOL, memory.retain, "Offer a range to the host's memory."),
        Action("persona_task.search", _TOOL, search.search, "The best passages for a query."),
        Action("memory_forget", _TOOL, memory.persona_forget, "Forget one target for good."),
        Action("tasks.inspect", _OWNER, operate.inspect, "Limits, usage and workers."),
        Action("tasks.list", _OWNER, browse.owner_list_page, "Cards, newest first."),
        Action("tasks.get", _OWNER, browse.get, "A card with documents, sizes and sources."),
        Action("tasks.overview", _OWNER, browse.overview, "Counts, and the tasks that stand out."),
        Action("tasks.files", _OWNER, browse.files, "A task's documents that are not events."),
        Action("tasks.timeline", _OWNER, timeline.timeline, "Events after a seq, for reading."),
        Action("tasks.events", _OWNER, documents.events, "The events after a seq."),
        Action("tasks.search", _OWNER, search.search, "The best passages for a query."),
        Action("tasks.read", _OWNER, documents.read, "A page of a document's text."),
        Action("tasks.readChunk", _OWNER, documents.read_chunk, "A range of a document's bytes."),
        Action("tasks.readEvents", _OWNER, event_bytes.read_events, "Many events' exact bytes."),
        Action("tasks.wait", _OWNER, work.owner_wait, "Wait until any of some tasks is ready."),
        Action("tasks.cancel", _OWNER, work.cancel, "Ask a task to stop."),
        Action("tasks.collect", _OWNER, work.collect, "Resume a halted capture."),
        Action("tasks.archiveFile", _OWNER, documents.archive_file, "Snapshot a file."),
        Action("tasks.configureLimits", _OWNER, operate.configure_limits, "Change the budgets."),
        Action("excerpts.list", _FEED, memory.feed, "Retained and revoked excerpts, in order."),
        Action("approvals.list", _OWNER, approvals.listing, "What workers are waiting to run."),
        Action("approvals.answer", _OWNER, approvals.answer, "Allow or deny one request."),
        Action("forget.preview", _OWNER, memory.preview, "What a forget would take."),
        Action("forget.commit", _OWNER, memory.commit, "Forget for good."),
        Action("forget.receipts", _OWNER, memory.receipts, "Past forgets, newest first."),
        Action("machines.list", _OWNER, cluster.listing, "Which queues have machines."),
        Action("archive.verify", _OWNER, operate.verify, "Check the next page of tasks."),
        Action("archive.backup", _SOCKET, operate.backup, "Write the archive to one file."),
        Action("tasks.run", _SOCKET, work.run, "Start a task."),
        Action("tasks.replay", _SOCKET, work.replay, "Archive a recorded transcript as a task."),
        Action("access.link", _SOCKET, tokens.login_link, "A link that logs one browser in."),
        Action("tokens.create", _SOCKET, tokens.create, "A new bearer token."),
        Action("tokens.list", _SOCKET, tokens.listing, "Tokens and logins, without secrets."),
        Action("tokens.revoke", _SOCKET, tokens.revoke, "End a token or a login."),
        Action("daemon.info", _SOCKET, operate.info, "The daemon's pid, socket and version."),
        Action("daemon.health", _SOCKET, operate.health, "Failing jobs, and what holds the queue."),
        Action("daemon.stop", _SOCKET, operate.stop, "Begin to shut down."),
        *LEARNING_ACTIONS,
    )
}
