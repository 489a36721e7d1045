"""What a host's hooks tell of a conversation, and what they get to put into it."""

from persona_tasks.contract import ids
from persona_tasks.features.learning import evidence
from persona_tasks.features.learning.contract.replies import Injection
from persona_tasks.features.learning.contract.requests import MAX_PROSE_CHARS, Hook, Recall
from persona_tasks.features.learning.contract.terms import (
    Author,
    LessonKind,
    Load,
    Scope,
    SignalKind,
    SignalOrigin,
    Stance,
)
from persona_tasks.features.learning.lessons import lessons, wording
from persona_tasks.features.learning.masking import masked
from persona_tasks.features.learning.recall import conversations, presenting
from persona_tasks.features.learning.recall.excerpts import ExcerptIndex
from persona_tasks.features.learning.signals import rules, signals
from persona_tasks.features.learning.store import LearningStore, Tx
from persona_tasks.features.learning.tables import LESSONS

_LEAD_CHARS = 100
_SUMMARIES = {
    SignalKind.CORRECTION: "The user seems to correct something.",
    SignalKind.PREFERENCE: "The user seems to state a preference.",
    SignalKind.REINFORCEMENT: "The user seems to confirm or praise something.",
}


def hear(store: LearningStore, text: str) -> str:
    """Run the rules on a person's message. With no match, nothing of it is stored.

    Returns a notice if something that they asked to be remembered is not kept as they said it.
    """
    ref = store.actor.message or ids.mint("statement")
    if wish := rules.to_remember(text):
        if len(text) == MAX_PROSE_CHARS:  # the hook has cut it
            return "That is too long to remember, so nothing was kept. Say it in fewer words."
        return store.write(_remember, wish, ref)
    seen = list(rules.in_message(text))

    def turn(tx: Tx) -> None:
        for kind, start in seen:
            stance = Stance.CONSTRAINT if kind is SignalKind.PREFERENCE else Stance.OBSERVATION
            # Masked as a whole, since the cut could part a secret from what gives it away.
            said = masked(text)[max(0, start - _LEAD_CHARS) :]
            cited = (evidence.statement_of(said or text, ref, stance),)
            signals.catch(tx, kind, SignalOrigin.MESSAGE, _SUMMARIES[kind], cited)

    if seen:
        store.write(turn)
    return ""


def inject(store: LearningStore, index: ExcerptIndex, hook: Hook, notice: str) -> Injection:
    """What always loads and, once for each start or compaction, what matches the text."""
    conversation = str(store.actor.conversation)
    if hook.event == "compacted":
        store.write(conversations.note_compaction, conversation)
    has_matched = conversations.MATCHED in store.read(conversations.in_context, conversation)
    query = "" if has_matched else hook.text
    found = presenting.unsent(
        store, presenting.recollect(store, index, Recall(query), is_explicit=False)
    )
    allowed = presenting.allowed(store, found)
    lead = f"Tell the user this from persona-tasks: {notice}\n" if notice else ""
    told = presenting.within(allowed, hook.max_chars - len(lead)) if hook.max_chars else allowed
    is_matched = bool(query) and told.lessons == allowed.lessons

    def note(tx: Tx) -> bool:
        if hook.answer_by is not None and ids.now() > hook.answer_by:
            return False
        presenting.note_told(tx, conversation, found, told)
        conversations.note(tx, conversation, [conversations.MATCHED] if is_matched else [])
        return True

    if (query or found.lessons) and not store.write(note):
        return Injection(lead, [], notice)
    text = presenting.quoted(presenting.TO_PERSONA, [*told.lessons, *told.excerpts])
    return Injection(lead + text, [each.record_id for each in told.excerpts], notice)


def _remember(tx: Tx, said: str, ref: str) -> str:
    """At once if the host's messages are known to be the owner's, and otherwise as a proposal."""
    lesson_id = f"lesson-{ids.digest('remember', ref)[:32]}"
    if LESSONS.find(tx.db, lesson_id):
        return ""
    wish = masked(said)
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
    notices = [f"A key or password was masked in {lesson_id}."] if wish != said else []
    if not wording.has_room(tx, lesson):
        notices.append(f"{lesson_id} waits in the inbox: there is no room for it to load always.")
    elif tx.actor.is_owner:
        lessons.accept(tx, lesson, "")
    return " ".join(notices)
