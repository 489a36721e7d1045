"""What a host's hooks tell of a conversation, and what they get to put into it."""

from persona_tasks.contract import ids
from persona_tasks.contract.learning.replies import Injection
from persona_tasks.contract.learning.requests import Hook, Recall
from persona_tasks.contract.learning.terms import (
    Author,
    LessonKind,
    Load,
    Scope,
    SignalKind,
    SignalOrigin,
    Stance,
)
from persona_tasks.learning import (
    conversations,
    evidence,
    lessons,
    rules,
    signals,
    telling,
    wording,
)
from persona_tasks.learning.desk import Desk, Tx
from persona_tasks.learning.excerpts import ExcerptIndex
from persona_tasks.learning.tables import LESSONS

_LEAD_CHARS = 100
_REMEMBERED_CHARS = 2000
_SUMMARIES = {
    SignalKind.CORRECTION: "The user seems to correct something.",
    SignalKind.PREFERENCE: "The user seems to state a preference.",
    SignalKind.REINFORCEMENT: "The user seems to confirm or praise something.",
}


def hear(desk: Desk, text: str) -> None:
    """Run the rules on a person's message. With no match, nothing of it is stored."""
    wish = rules.to_remember(text)
    seen = [] if wish else list(rules.in_message(text))
    if not (wish or seen):
        return
    ref = desk.actor.message or ids.mint("statement")

    def turn(tx: Tx) -> None:
        if wish:
            _remember(tx, evidence.masked(wish[:_REMEMBERED_CHARS]), ref)
        for kind, start in seen:
            stance = Stance.CONSTRAINT if kind is SignalKind.PREFERENCE else Stance.OBSERVATION
            # Masked as a whole, since the cut could part a secret from what gives it away.
            said = evidence.masked(text)[max(0, start - _LEAD_CHARS) :]
            cited = (evidence.statement_of(said or text, ref, stance),)
            signals.catch(tx, kind, SignalOrigin.MESSAGE, _SUMMARIES[kind], cited)

    desk.write(turn)


def inject(desk: Desk, index: ExcerptIndex, hook: Hook) -> Injection:
    """What always loads and, once for each start or compaction, what matches the text."""
    conversation = str(desk.actor.conversation)
    if hook.event == "compacted":
        desk.write(conversations.note_compaction, conversation)
    has_matched = conversations.MATCHED in desk.read(conversations.in_context, conversation)
    query = "" if has_matched else hook.text
    found = telling.unsent(desk, telling.recollect(desk, index, Recall(query), is_explicit=False))
    told = telling.allowed(desk, found)

    def note(tx: Tx) -> None:
        telling.note_told(tx, conversation, found, told)
        conversations.note(tx, conversation, [conversations.MATCHED] if query else [])

    if query or found.lessons:
        desk.write(note)
    text = telling.quoted(telling.TO_PERSONA, [*told.lessons, *told.excerpts])
    return Injection(text, [each.record_id for each in told.excerpts])


def tie_call(desk: Desk, call_id: str) -> None:
    if record_ids := desk.read(conversations.record_ids, desk.actor.conversation):
        desk.write(conversations.note, conversations.call_node(call_id), record_ids)


def _remember(tx: Tx, wish: str, ref: str) -> None:
    """At once if the host's messages are known to be the owner's, and otherwise as a proposal."""
    lesson_id = f"lesson-{ids.digest('remember', ref)[:32]}"
    if LESSONS.find(tx.db, lesson_id):
        return
    if tx.settings.owner_speaks:
        tx = tx.by(author=Author.OWNER)
    fields = {
        "lesson_id": lesson_id,
        "kind": LessonKind.CONSTRAINT,
        "title": wish.splitlines()[0][:80],
        "statement": wish,
        "load": Load.ALWAYS,
        "why": "The user asked for this to be remembered.",
        "generalize": "Only as stated.",
        **wording.placed(Scope.PROJECT if tx.actor.project else Scope.GLOBAL, tx.actor),
    }
    lesson = lessons.add(tx, fields, [evidence.statement_of(wish, ref, Stance.CONSTRAINT)])
    if tx.actor.is_owner and wording.has_room(tx, lesson):
        lessons.accept(tx, lesson, "")
