"""Waking in the daemon."""

from collections.abc import Sequence

from anyio.to_thread import run_sync

from persona_tasks.archive.catalogue.database import Db
from persona_tasks.contract.activity import id_of
from persona_tasks.contract.replies import Card
from persona_tasks.contract.terms import UNDER_WAY
from persona_tasks.daemon.plugin import Core, Plugin
from persona_tasks.features.wake import news
from persona_tasks.features.wake.actions import Listeners
from persona_tasks.features.wake.actions import actions as wake_actions
from persona_tasks.system.jobs import attempt
from persona_tasks.tasks.action import Call


class WakePlugin(Plugin):
    actions = (wake_actions,)

    def __init__(self, core: Core) -> None:
        super().__init__(core)
        core.dispatcher.provide(Listeners())

    def on_news(self, db: Db, task_id: str, status: str, occasion: str) -> None:
        news.add(db, task_id, occasion if status in UNDER_WAY else status)

    def on_prune(self, db: Db, task_id: str) -> None:
        db.execute("DELETE FROM news WHERE task_id = ?", (task_id,))

    async def on_shown(self, call: Call, cards: Sequence[Card]) -> None:
        """What a conversation has seen for itself is not told again."""
        seen = [
            (card.task_id, id_of(card.attention) if card.attention else card.status)
            for card in cards
            if card.parent_session_id == call.caller.session_id
            and (card.attention or card.status not in UNDER_WAY)
        ]
        if seen:
            with attempt("noting what a conversation has seen"):
                await run_sync(self._note_seen, seen)

    def _note_seen(self, seen: list[news.Item]) -> None:
        catalogue = self.core.archive.catalogue
        if fresh := [item for item in seen if not catalogue.read(news.is_told, item)]:
            catalogue.write(news.note_told, fresh, "its own call")


PLUGIN = WakePlugin
