"""The archive, the floor and the peers behind one interface. Each syncs every commit.

`write` takes a list of commits for each task, and runs the tasks at once. A commit is a list of
lines. `count` is how many lines the store holds.
"""

import asyncio
import contextlib
import itertools
import os
import sqlite3
from concurrent.futures import ThreadPoolExecutor

from persona_tasks.contract.limits import GIB
from persona_tasks.contract.records import Event
from persona_tasks.contract.terms import Channel
from tests.support.archives import new_task, open_archive

# Set before the peers are imported. None of the calls below would send anything anyway.
os.environ.update(OPENAI_AGENTS_DISABLE_TRACING="1", LANGSMITH_TRACING="false")


class Store(contextlib.ExitStack):
    def __init__(self, folder, tasks):
        super().__init__()
        folder.mkdir()
        self.logs = self.open(folder, tasks)
        self._threads = self.enter_context(ThreadPoolExecutor(tasks))

    def write(self, work):
        def write_task(log, commits):
            for lines in commits:
                self.commit(log, lines)

        list(self._threads.map(write_task, self.logs, work))

    def closing(self, thing):
        self.callback(thing.close)
        return thing


class Ours(Store):
    def open(self, folder, tasks):
        archive = self.closing(open_archive(folder))
        archive.configure_limits(max_archive_bytes=8 * GIB, max_task_bytes=GIB)
        return [new_task(archive) for _ in range(tasks)]

    def commit(self, task, lines):
        task.append_events([Event(Channel.STDOUT, 1, line, 1) for line in lines])

    def count(self):
        return sum(task.pack.totals.events for task in self.logs)


class Floor(Store):
    """Ready-made lines appended to a file, with no index, checksum or compression."""

    def open(self, folder, tasks):
        return [self.closing((folder / f"{n}.jsonl").open("a+b", 0)) for n in range(tasks)]

    def commit(self, file, lines):
        file.write(b"\n".join([*lines, b""]))
        os.fsync(file.fileno())

    def count(self):
        for file in self.logs:
            file.seek(0)
        return sum(file.read().count(b"\n") for file in self.logs)


class _Sqlite(Store):
    """All tasks share a database, as these peers intend, unless `apart` gives each its own."""

    def __init__(self, folder, tasks, *, apart=False):
        self.paths = [folder / f"{n if apart else 0}.sqlite" for n in range(tasks)]
        super().__init__(folder, tasks)

    def count(self):
        total = 0
        for path in set(self.paths):
            with contextlib.closing(sqlite3.connect(path)) as db:
                total += db.execute(f"SELECT count(*) FROM {self.table}").fetchone()[0]
                # The peers leave this to SQLite's build, and some builds do not sync a WAL commit.
                assert db.execute("PRAGMA synchronous").fetchone() == (2,)
        return total


class AgentsSession(_Sqlite):
    table = "agent_messages"

    def open(self, folder, tasks):
        from agents import SQLiteSession

        self._loop = self.enter_context(asyncio.Runner())
        self._loop.get_loop().set_default_executor(ThreadPoolExecutor(tasks))
        return [self.closing(SQLiteSession(str(n), path)) for n, path in enumerate(self.paths)]

    def write(self, work):
        async def write_task(session, commits):
            for lines in commits:
                await session.add_items([{"role": "user", "content": x.decode()} for x in lines])

        async def write_all():
            await asyncio.gather(*map(write_task, self.logs, work))

        self._loop.run(write_all())


class LangGraphSaver(_Sqlite):
    """Through `put_writes`, its cheapest durable call: a checkpoint would hold the history."""

    table = "writes"

    def open(self, folder, tasks):
        from langgraph.checkpoint.sqlite import SqliteSaver

        savers = {
            path: self.enter_context(SqliteSaver.from_conn_string(str(path)))
            for path in set(self.paths)
        }
        return [(savers[path], str(n), itertools.count()) for n, path in enumerate(self.paths)]

    def commit(self, log, lines):
        saver, thread, steps = log
        place = {"thread_id": thread, "checkpoint_ns": "", "checkpoint_id": f"{next(steps):09}"}
        saver.put_writes({"configurable": place}, [("events", line) for line in lines], "task")


class ObjectStore(Store):
    """One line is a loose object. A page goes straight into a pack, which allows one writer."""

    def open(self, folder, tasks):
        from disk_objectstore import Container

        self.container, self._keys = self.closing(Container(folder)), []
        self.container.init_container()
        return [self.container] * tasks

    def commit(self, container, lines):
        if len(lines) == 1:
            self._keys.append(container.add_object(lines[0]))
        else:
            self._keys += container.add_objects_to_pack(lines)

    def count(self):
        return sum(self.container.has_objects(self._keys))


PEERS = {
    "SQLiteSession": AgentsSession,
    "SqliteSaver": LangGraphSaver,
    "disk-objectstore": ObjectStore,
}
