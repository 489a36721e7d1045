"""Search in the daemon."""

from persona_tasks.daemon.plugin import Core, Plugin
from persona_tasks.features.search.actions import actions as search_actions
from persona_tasks.features.search.index import SearchIndex
from persona_tasks.features.search.indexer import Indexer
from persona_tasks.features.search.pages import for_document_page, search_page
from persona_tasks.system.jobs import Job


class SearchPlugin(Plugin):
    actions = (search_actions,)
    pages = (("GET", "/search", search_page),)
    page_values = {"document.html": for_document_page}

    def __init__(self, core: Core) -> None:
        super().__init__(core)
        self._index = SearchIndex(core.archive)
        self._indexer = Indexer(core.archive, self._index, core.scheduler.is_capturing)
        core.dispatcher.provide(self._indexer)

    def jobs(self) -> list[Job]:
        return [self._indexer.job]

    def close(self) -> None:
        self._index.close()

    def on_archived(self, task_id: str) -> None:
        self._indexer.note([task_id])

    def erase_words(self, task_ids: list[str]) -> None:
        self._index.erase(task_ids)

    def on_verify(self) -> None:
        self._index.drop_damaged()


PLUGIN = SearchPlugin
