"""Actions that let someone in over TCP, or shut them out."""

from functools import partial

from persona_tasks.access.keyring import Keyring
from persona_tasks.archive.store import Archive
from persona_tasks.contract import access
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.tasks.action import Actions

actions = Actions()


@actions.add(socket="access.link")
def login_link(keyring: Keyring) -> access.LoginLink:
    """A link that logs one browser in."""
    if keyring.url is None:
        raise TaskError(Code.HOST_UNAVAILABLE, "The daemon has no TCP port. Read its daemon.log.")
    secret, expires_at = keyring.new_link()
    return access.LoginLink(f"{keyring.url}/login?key={secret}", expires_at)


@actions.add(socket="tokens.create")
def create(keyring: Keyring, request: access.CreateToken) -> access.NewToken:
    """A new bearer token."""
    return keyring.create(request.role, request.name)


@actions.add(socket="tokens.list", repeatable=True)
def listing(keyring: Keyring) -> access.TokenList:
    """Tokens and logins, without secrets."""
    return access.TokenList(keyring.tokens())


@actions.add(socket="tokens.revoke")
def revoke(archive: Archive, keyring: Keyring, request: access.OneToken) -> access.TokenList:
    """End a token or a login."""
    archive.reserve.backing(partial(keyring.revoke, request.token_id))
    return access.TokenList(keyring.tokens())
