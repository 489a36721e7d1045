"""Learning's rows of the table of actions."""

from persona_tasks.features.learning.files import actions as transfer
from persona_tasks.features.learning.goals import actions as rings
from persona_tasks.features.learning.inbox import actions as overview
from persona_tasks.features.learning.lessons import actions as lessons
from persona_tasks.features.learning.signals import actions as signals
from persona_tasks.features.learning.trials import actions as proving
from persona_tasks.tasks.action import Access, LearningAction

_FOR_THE_PERSONA = (
    ("persona_goal.open", rings.open_goal, "Open a goal."),
    ("persona_goal.start_ring", rings.start, "Start a step, with its lessons and reminders."),
    ("persona_goal.close_ring", rings.close, "Record a ring's result, and what it adopted."),
    ("persona_goal.review_ring", rings.review, "Say whether a ring kept to its goal."),
    ("persona_goal.close", rings.close_goal, "Close a goal with a reflection."),
    ("persona_goal.get", rings.get, "A ring, a goal with its rings, or all that is open."),
    ("persona_learn.recall", lessons.recall, "The lessons and excerpts for a query."),
    ("persona_learn.get", lessons.read, "A lesson with its evidence."),
    ("persona_learn.signal", signals.raise_signal, "Note something to learn from."),
    ("persona_learn.investigate", signals.investigate, "Record a signal's cause."),
    ("persona_learn.propose", lessons.propose, "Propose a lesson."),
    ("persona_learn.revise", lessons.revise, "Change a lesson, or propose the change."),
    ("persona_learn.distill", overview.distil, "Start a distillation, or get its batch."),
    ("persona_learn.inbox", overview.persona_inbox, "List and clean proposals and signals."),
    ("persona_learn.report", overview.get_report, "The playbook, health or statistics."),
)
_FOR_THE_OWNER = (
    ("lessons.inbox", overview.inbox, "All that waits for the owner's decision."),
    ("lessons.list", lessons.listing, "Lessons, newest first."),
    ("lessons.get", lessons.get, "A lesson with its evidence, links, uses and history."),
    ("lessons.add", lessons.propose, "Add a lesson that is current at once."),
    ("lessons.revise", lessons.revise, "Change a lesson."),
    ("lessons.accept", lessons.accept, "Accept proposals and changes."),
    ("lessons.reject", lessons.reject, "Reject proposals and changes."),
    ("lessons.recall", lessons.preview_recall, "What a query would recall."),
    ("lessons.distill", overview.distil, "Start a distillation or a conflict scan."),
    ("lessons.health", overview.get_health, "Advice, conflicts, trends and settings."),
    ("goals.list", rings.list_goals, "Goals with their reflections, newest first."),
    ("rings.list", rings.list_rings, "Rings, newest first."),
    ("rings.answer", rings.answer, "Approve or refuse a critical ring."),
    ("rings.judge", rings.judge, "Say whether a ring's result is correct."),
    ("signals.list", signals.listing, "Signals with their evidence, newest first."),
    ("signals.investigate", signals.investigate, "Record a signal's cause."),
    ("signals.judge", signals.judge, "Agree or disagree with a signal's triage."),
    ("signals.close", signals.close, "Close a signal that teaches nothing."),
    ("candidates.create", proving.create, "A new text for a skill, an AGENTS.md or a memory hint."),
    ("candidates.readFile", proving.read_file, "The present text of a skill or an AGENTS.md."),
    ("candidates.list", proving.listing, "Candidates, newest first, and edit conflicts."),
    ("candidates.get", proving.get, "A candidate with diff, evidence, trials and later tasks."),
    ("candidates.publish", proving.publish, "Apply a validated candidate."),
    ("candidates.revert", proving.revert, "Undo it, keeping later edits."),
    ("candidates.keep", proving.keep, "Keep it published, although its lesson has changed."),
    ("candidates.discard", proving.discard, "Drop a draft, or the note of an edit conflict."),
    ("trials.get", proving.get_trial, "A trial's progress, runs and verdict."),
    ("trials.cancel", proving.cancel_trial, "Stop a trial. It stays listed."),
    ("forget.dismiss", overview.dismiss, "Decline the persona's request to forget."),
)

LEARNING_ACTIONS = (
    *(LearningAction(name, Access.TOOL, do, summary) for name, do, summary in _FOR_THE_PERSONA),
    *(LearningAction(name, Access.OWNER, do, summary) for name, do, summary in _FOR_THE_OWNER),
    LearningAction(
        "trials.preview", Access.SOCKET, proving.preview_trial, "What a trial would run."
    ),
    LearningAction("trials.start", Access.SOCKET, proving.start_trial, "Start a trial."),
    LearningAction("hooks.event", Access.SOCKET, signals.hook, "Tell of a conversation's event."),
    LearningAction("lessons.import", Access.SOCKET, transfer.import_files, "Propose from files."),
    LearningAction("lessons.export", Access.SOCKET, transfer.export_files, "Write lessons out."),
)
