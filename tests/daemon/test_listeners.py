from types import SimpleNamespace

import anyio

from persona_tasks.daemon.assembly import running
from persona_tasks.daemon.http import listeners
from persona_tasks.daemon.shutdown import Shutdown
from persona_tasks.settings import Settings


def test_a_check_that_falls_due_as_the_daemon_stops_leaves_the_socket_gone(archive, monkeypatch):
    opened, found = [], []

    async def close_as_it_wakes(_):
        found.append(archive.home.socket().exists())
        await anyio.lowlevel.checkpoint()
        opened[0].close(for_good=True)

    async def serve():
        async with (
            running(Settings(), archive, Shutdown()) as daemon,
            anyio.create_task_group() as serving,
        ):
            opened.append(listeners.Listeners(daemon, serving))
            serving.cancel_scope.deadline = anyio.current_time() + 5

    timing = SimpleNamespace(sleep=close_as_it_wakes, CancelScope=anyio.CancelScope)
    monkeypatch.setattr(listeners, "anyio", timing)
    anyio.run(serve)
    assert found[0] and not archive.home.socket().exists()
