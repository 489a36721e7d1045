"""The sockets on which the daemon answers."""

import contextlib
import logging
import socket
from collections.abc import Iterator

import anyio
import uvicorn
from anyio.abc import TaskGroup

from persona_tasks.actions.context import Context
from persona_tasks.api import SocketProtocol, build_app
from persona_tasks.contract.errors import TaskError

log = logging.getLogger(__name__)

_FINISH_CALLS_SECONDS = 10
_KEEP_ALIVE_SECONDS = 120
_CHECK_SECONDS = 1
_BACKLOG = 1024


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # the daemon takes them, because workers must end before the routes do


class Listeners:
    def __init__(self, context: Context, tasks: TaskGroup) -> None:
        self._context = context
        self._tasks = tasks
        self._servers: list[_Server] = []
        self._watching = anyio.CancelScope()
        self._path = context.archive.home.socket()
        self._bind_socket()
        tasks.start_soon(self._keep_socket)

    def close(self, *, for_good: bool) -> None:
        """A missing socket tells running commands that the daemon is not to come back."""
        self._watching.cancel()
        if for_good:
            self._path.unlink(missing_ok=True)
        for server in self._servers:
            server.should_exit = True

    def _bind_socket(self) -> None:
        self._path = self._context.archive.home.socket()
        self._path.unlink(missing_ok=True)  # we hold the lock, so it can only be a dead daemon's
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(str(self._path))
        self._path.chmod(0o600)
        listener.listen(_BACKLOG)
        config = uvicorn.Config(
            build_app(self._context),
            http=SocketProtocol,
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=_FINISH_CALLS_SECONDS,
        )
        self._servers.append(server := _Server(config))
        self._tasks.start_soon(server.serve, [listener])

    async def _keep_socket(self) -> None:
        """Without its socket, which a cleaner may remove, the daemon could not even be stopped."""
        with self._watching:
            while True:
                await anyio.sleep(_CHECK_SECONDS)
                try:
                    if not self._path.exists():
                        self._bind_socket()
                except (OSError, TaskError):
                    log.exception("the socket is gone and cannot be made again")
                    self._context.shut_down(True)
                    return
