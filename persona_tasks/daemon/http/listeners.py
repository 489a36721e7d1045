"""The sockets on which the daemon answers."""

import contextlib
import logging
import socket
from collections.abc import Iterator
from functools import partial

import anyio
import uvicorn
from anyio.abc import TaskGroup
from starlette.applications import Starlette
from uvicorn.protocols.http.h11_impl import H11Protocol

from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.daemon.assembly import Daemon
from persona_tasks.daemon.http.api import SocketProtocol, socket_app
from persona_tasks.daemon.http.app import tcp_app
from persona_tasks.daemon.shutdown import Exit
from persona_tasks.settings import Settings
from persona_tasks.system import jobs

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
    def __init__(self, daemon: Daemon, tasks: TaskGroup) -> None:
        self._daemon = daemon
        self._tasks = tasks
        self._servers: list[_Server] = []
        self._watching = anyio.CancelScope()
        self._path = daemon.archive.home.socket()
        self._bind_port()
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
        self._path = self._daemon.archive.home.socket()
        self._path.unlink(missing_ok=True)  # we hold the lock, so it can only be a dead daemon's
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(str(self._path))
        self._path.chmod(0o600)
        listener.listen(_BACKLOG)
        self._serve(socket_app(self._daemon), listener, SocketProtocol)

    def _bind_port(self) -> None:
        settings, keyring = self._daemon.settings, self._daemon.keyring
        try:
            listener = _tcp_listener(settings.host, settings.port, keyring.port)
        except OSError as error:
            if settings.port or settings.host != Settings().host:
                raise TaskError(
                    Code.INVALID,
                    f"{self._daemon.archive.home.config}: cannot listen at its host and port "
                    f"({error.strerror}). Choose others.",
                ) from None
            log.exception("cannot listen on loopback, so there are no pages")
            return
        address, port = listener.getsockname()[:2]
        if settings.port is None and port != keyring.port:
            with jobs.attempt("remembering the port"):  # a full disk must not keep the pages away
                keyring.remember_port(port)
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(address, address)
        authority = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        keyring.url = settings.public_url or f"http://{authority}"
        # asyncio turns Nagle's delay off only for sockets that it made; accepted ones inherit this.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._serve(tcp_app(self._daemon), listener, H11Protocol)

    def _serve(self, app: Starlette, listener: socket.socket, protocol: type[H11Protocol]) -> None:
        config = uvicorn.Config(
            app,
            http=protocol,
            server_header=False,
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
                if self._daemon.archive.home.has_moved():
                    log.warning("the home has moved, so the next daemon there takes over")
                    self._daemon.shutdown.ask(Exit.LEAVE)
                    return
                try:
                    # A cancel that comes just as the sleep ends does not interrupt it.
                    if not (self._watching.cancel_called or self._path.exists()):
                        self._bind_socket()
                except (OSError, TaskError):
                    log.exception("the socket is gone and cannot be made again")
                    self._daemon.shutdown.ask(Exit.LEAVE)
                    return


def _tcp_listener(host: str, port: int | None, remembered: int | None) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listen = partial(socket.create_server, family=family, backlog=_BACKLOG)
    if port is None and remembered:
        with contextlib.suppress(OSError):  # another program has taken it meanwhile
            return listen((host, remembered))
    return listen((host, port or 0))
