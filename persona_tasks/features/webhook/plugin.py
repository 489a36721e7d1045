"""The webhook in the daemon."""

from persona_tasks.archive.catalogue.database import Db
from persona_tasks.daemon.plugin import Plugin
from persona_tasks.features.webhook import notices
from persona_tasks.features.webhook.settings import read_secret, url_of
from persona_tasks.home import Home
from persona_tasks.system.jobs import Job


class WebhookPlugin(Plugin):
    def jobs(self) -> list[Job]:
        if (url := url_of(self.core.settings)) is None:
            return []
        # Most daemons need no HTTP client.
        from persona_tasks.features.webhook.sender import Webhook

        return [Webhook(url, read_secret(self.core.archive.home), self.core.archive).job]

    def on_news(self, db: Db, task_id: str, status: str, occasion: str) -> None:
        if url_of(self.core.settings):
            notices.add(db, task_id, status, occasion)

    @staticmethod
    def on_restore(db: Db, home: Home) -> None:
        db.execute("DELETE FROM notices")


PLUGIN = WebhookPlugin
