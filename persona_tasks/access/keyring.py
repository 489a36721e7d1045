"""Who may come in over TCP, and at which port. Only hashes are stored.

This is a file of its own, left out of backups, so that no restore revives a revoked token.
"""

import secrets
import threading
from pathlib import Path

import msgspec

from persona_tasks.contract import ids
from persona_tasks.contract.access import NewToken, Role, TokenInfo
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.replies import extend
from persona_tasks.contract.wire import Shape
from persona_tasks.system.disk import replacing, write_at

VERSION = 1
LOGIN_MS = 30 * 86_400_000

_LINK_MS = 10 * 60_000


class _Stored(Shape, frozen=True):
    version: int = VERSION
    port: int | None = None
    tokens: dict[str, TokenInfo] = {}  # by the secret's SHA-256


class Keyring:
    def __init__(self, path: Path) -> None:
        self.url: str | None = None  # set once the daemon listens
        self._path = path
        self._stored = _load(path) if path.exists() else _Stored()
        self._links: dict[str, int] = {}
        self._lock = threading.Lock()

    @property
    def port(self) -> int | None:
        return self._stored.port

    def remember_port(self, port: int) -> None:
        with self._lock:
            self._save(port, self._live())

    def tokens(self) -> list[TokenInfo]:
        return list(self._live().values())

    def find(self, secret: str) -> TokenInfo | None:
        """A bearer token. Only a browser's login expires, and its cookie alone is worth nothing."""
        found = self._live().get(ids.digest(secret))
        return found if found and found.expires_at is None else None

    def find_login(self, cookie: str, key: str) -> TokenInfo | None:
        return self._live().get(ids.digest("login", cookie, key))

    def create(self, role: Role, name: str) -> NewToken:
        secret = f"pt_{secrets.token_urlsafe(32)}"
        return extend(self._add(ids.digest(secret), role, name, None), NewToken, token=secret)

    def create_login(self) -> tuple[str, str]:
        """A browser's cookie, and the key that must come with it."""
        cookie, key = secrets.token_urlsafe(32), secrets.token_urlsafe(12)
        self._add(ids.digest("login", cookie, key), Role.OWNER, "browser", ids.now() + LOGIN_MS)
        return cookie, key

    def revoke(self, token_id: str) -> None:
        with self._lock:
            live = self._live()
            kept = {digest: info for digest, info in live.items() if info.token_id != token_id}
            if len(kept) == len(live):
                raise TaskError(Code.NOT_FOUND, "There is no such token. List the tokens for ids.")
            self._save(self.port, kept)

    def new_link(self) -> tuple[str, int]:
        """A secret that logs one browser in, and when it expires."""
        secret, expires_at = secrets.token_urlsafe(32), ids.now() + _LINK_MS
        self._links[ids.digest(secret)] = expires_at
        return secret, expires_at

    def use_link(self, secret: str) -> bool:
        return self._links.pop(ids.digest(secret), 0) > ids.now()

    def _add(self, digest: str, role: Role, name: str, expires_at: int | None) -> TokenInfo:
        info = TokenInfo(
            token_id=f"token-{secrets.token_hex(6)}",
            role=role,
            name=name,
            created_at=ids.now(),
            expires_at=expires_at,
        )
        with self._lock:
            self._save(self.port, self._live() | {digest: info})
        return info

    def _live(self) -> dict[str, TokenInfo]:
        now, tokens = ids.now(), self._stored.tokens
        return {key: info for key, info in tokens.items() if (info.expires_at or now) >= now}

    def _save(self, port: int | None, tokens: dict[str, TokenInfo]) -> None:
        stored = _Stored(VERSION, port, tokens)
        with replacing(self._path) as fd:
            write_at(fd, msgspec.json.encode(stored), 0)
        self._stored = stored


def _load(path: Path) -> _Stored:
    try:
        stored = msgspec.json.decode(path.read_bytes(), type=_Stored)
    except (msgspec.DecodeError, UnicodeError):
        raise TaskError(
            Code.STORAGE, f"{path} is damaged. Delete it, which revokes every token and login."
        ) from None
    if stored.version > VERSION:
        raise TaskError(Code.STORAGE, f"{path} has a newer format. Upgrade persona-tasks.")
    return stored
