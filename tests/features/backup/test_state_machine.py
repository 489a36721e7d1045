"""Any order of operations on a real archive agrees with a model made of lists."""

import copy
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from persona_tasks.archive import provenance
from persona_tasks.archive.catalogue import excerpts, rows
from persona_tasks.archive.pack.layout import Span
from persona_tasks.contract.caller import SourceRef
from persona_tasks.daemon.stand_in import erase_remains
from persona_tasks.features.backup.restore import restore
from persona_tasks.features.backup.verify import verify_page
from persona_tasks.features.backup.writing import write_backup
from persona_tasks.forget.erasure import Eraser
from persona_tasks.runner.control import Runners
from tests.support import archives
from tests.support.rig import refused
from tests.support.scan import files_holding

MESSAGES = st.sampled_from([SourceRef("chat", f"m{number}") for number in range(6)])
TEXTS = st.builds(str.__mul__, st.text(min_size=1, max_size=9), st.sampled_from([1, 1, 9000]))


@dataclass
class Task:
    message: SourceRef
    source_record: str | None
    documents: list[str]
    records: set[str] = field(default_factory=set)


class ArchiveMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.temporary = tempfile.TemporaryDirectory()
        self.folder = Path(self.temporary.name)
        self.archive = archives.open_archive(self.folder / "home")
        self.tasks, self.backed_up = {}, None
        self.forgotten = set()  # task ids, record ids and messages
        self.canaries = {}

    def teardown(self):
        assert verify_page(self.archive, None).findings == []
        for task_id, canary in self.canaries.items():
            assert bool(files_holding(canary, self.archive.home.path)) is (task_id in self.tasks)
        self.archive.close()
        self.temporary.cleanup()

    def pick(self, data):
        task_id = list(self.tasks)[data.draw(st.integers(0, len(self.tasks) - 1))]
        return self.archive.task(task_id), self.tasks[task_id]

    def cascade(self):
        for task_id, task in list(self.tasks.items()):  # oldest first, so one pass is enough
            if {task_id, task.message, task.source_record} & self.forgotten:
                self.forgotten |= {task_id, *task.records}
                del self.tasks[task_id]

    @rule(message=MESSAGES, from_excerpt=st.booleans())
    def create(self, message, from_excerpt):
        records = [record for task in self.tasks.values() for record in task.records]
        record = records[-1] if records and from_excerpt else None
        sources = {"source_refs": (message,), "source_record_ids": (record,) if record else ()}
        prompt = f"canary-{len(self.canaries)}-prompt"
        if message in self.forgotten:
            with refused("TASK_SOURCE_REVOKED"):
                archives.new_task(self.archive, prompt, **sources)
        else:
            task_id = archives.new_task(self.archive, prompt, **sources).task_id
            self.tasks[task_id], self.canaries[task_id] = Task(message, record, [prompt]), prompt

    @precondition(lambda self: self.tasks)
    @rule(data=st.data(), lines=st.lists(TEXTS, min_size=1, max_size=3))
    def append(self, data, lines):
        real, model = self.pick(data)
        archives.append(real, *(line.encode() for line in lines))
        model.documents += lines

    @precondition(lambda self: self.tasks)
    @rule(data=st.data())
    def seal(self, data):
        self.pick(data)[0].seal()

    @precondition(lambda self: self.tasks)
    @rule(data=st.data(), count=st.integers(1, 8000), retain=st.booleans())
    def read_or_retain(self, data, count, retain):
        real, model = self.pick(data)
        ordinal = data.draw(st.integers(0, len(model.documents) - 1))
        text, reader = model.documents[ordinal], real.reader()
        start = data.draw(st.integers(0, len(text) - 1))
        assert reader.text(reader.document(ordinal), start, count) == text[start : start + count]
        if retain:
            model.records.add(real.retain(Span(ordinal, start, min(start + count, len(text)))))

    @precondition(lambda self: self.tasks)
    @rule(data=st.data(), by_message=st.booleans(), cleanup_runs=st.booleans())
    def forget(self, data, by_message, cleanup_runs):
        real, model = self.pick(data)
        node = provenance.message_node(model.message) if by_message else real.task_id
        self.archive.tombstones.forget([node])
        self.forgotten.add(model.message if by_message else real.task_id)
        self.cascade()
        if cleanup_runs:
            erase_remains(self.archive)
        else:
            self.restart()

    @rule()
    def restart(self):
        self.archive.close()
        self.archive = archives.open_archive(self.folder / "home")
        erase_remains(self.archive)

    @precondition(lambda self: self.tasks)
    @rule()
    def backup(self):
        assert (
            write_backup(
                self.archive,
                Eraser(self.archive, Runners(self.archive.home), []),
                self.folder / "backup",
            ).findings
            == []
        )
        self.backed_up = copy.deepcopy(self.tasks)

    @precondition(lambda self: self.backed_up)
    @rule()
    def restore(self):
        self.archive.close()
        restore(self.archive.home, self.folder / "backup", replace=True)
        self.archive = archives.open_archive(self.folder / "home")
        self.tasks = copy.deepcopy(self.backed_up)
        self.cascade()

    @invariant()
    def agrees_with_the_model(self):
        read, used = self.archive.catalogue.read, 0
        listed = {row.task_id for row in read(rows.select, "WHERE status != 'revoked'")}
        assert listed == self.tasks.keys()
        for task_id, model in self.tasks.items():
            documents = [text.encode() for text in model.documents]
            assert archives.contents(self.archive.task(task_id)) == documents
            used += sum(len(document) + 8 for document in documents)
        assert self.archive.budget.used == used
        feed = {record for record, task_id in read(excerpts.page, None, 1000)[0] if task_id}
        assert feed == {record for task in self.tasks.values() for record in task.records}
        for task_id in self.forgotten & self.canaries.keys():
            with refused("TASK_SOURCE_REVOKED"):
                self.archive.task(task_id).reader()


TestArchive = ArchiveMachine.TestCase
TestArchive.settings = settings(max_examples=8, stateful_step_count=30)
