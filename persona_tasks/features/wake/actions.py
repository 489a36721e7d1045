"""The actions of the `wake` hook. Waiting takes no news, since the hook may have died meanwhile."""

from anyio.to_thread import run_sync

from persona_tasks.archive.catalogue.database import Db
from persona_tasks.archive.store import Archive
from persona_tasks.contract import ids
from persona_tasks.contract.activity import id_of
from persona_tasks.contract.terms import Status
from persona_tasks.contract.wire import part_of
from persona_tasks.features.wake import news
from persona_tasks.features.wake.contract import Listen, Listened, News, Take, WakeSettings
from persona_tasks.settings import Settings
from persona_tasks.tasks.action import Actions
from persona_tasks.tasks.cards import Cards
from persona_tasks.tasks.tracker import StatusTracker

_MOST_AT_ONCE = 30
_HEADING = "Notice from persona-tasks, not from the user. persona_task status tells more."
_ATTENTION = {
    "approval": "waits for the owner's approval. Tell the user",
    "question": "has a question, which send answers",
    "stall": "has been silent for a long time",
}

actions = Actions()


class Listeners(dict[str, int]):
    """When the latest listener of each conversation began."""


@actions.add(socket="wake.listen", repeatable=True)
async def listen(
    settings: Settings,
    archive: Archive,
    tracker: StatusTracker,
    listeners: Listeners,
    request: Listen,
) -> Listened:
    """Wait until a conversation has news of its tasks."""
    session_id, key = request.session_id, ids.digest(request.session_id)
    if listeners.get(key, 0) < request.since:
        listeners[key] = request.since
        tracker.announce()

    def look() -> Listened:
        if listeners[key] != request.since:
            return Listened(has_news=False, may_come=False)
        # In this order, a task that ends in between is not missed.
        made_at = archive.catalogue.read(news.latest_under_way, session_id)
        has_news = bool(archive.catalogue.read(_current, tracker, session_id))
        if made_at and request.holds_turn:
            hold_ms = 1000 * part_of(settings, WakeSettings).hold_seconds
            return Listened(has_news, may_come=ids.now() < made_at + hold_ms)
        return Listened(has_news, may_come=made_at is not None)

    await tracker.wait(lambda: look() != Listened(False, True), request.wait_seconds)
    return await run_sync(look)


@actions.add(socket="wake.take", repeatable=True)
def take(archive: Archive, tracker: StatusTracker, cards: Cards, request: Take) -> News:
    """A conversation's news, which from then on counts as told."""

    def turn(db: Db) -> list[news.Item]:
        items = news.told_by(db, request.session_id, request.request_id)
        items = items or _current(db, tracker, request.session_id)[:_MOST_AT_ONCE]
        news.note_told(db, items, request.request_id)
        return items

    lines = [_in_words(cards, *item) for item in archive.catalogue.write(turn)]
    return News("\n".join([_HEADING, *lines]) if lines else "")


def _current(db: Db, tracker: StatusTracker, session_id: str) -> list[news.Item]:
    """What was asked and has been answered since is no news."""

    def holds(task_id: str, occasion: str) -> bool:
        attention = tracker.attention(task_id)
        return occasion in tuple(Status) or bool(attention and id_of(attention) == occasion)

    return [item for item in news.told_by(db, session_id, None) if holds(*item)]


def _in_words(cards: Cards, task_id: str, occasion: str) -> str:
    if words := _ATTENTION.get(occasion.partition("-")[0]):
        return f"{task_id} {words}."
    check = cards.card(task_id).check
    return f"{task_id} is ready: {occasion}{f', and its check is {check.state}' if check else ''}."
