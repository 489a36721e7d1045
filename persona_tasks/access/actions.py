"""Actions that let someone in over TCP, or shut them out."""

from functools import partial

from persona_tasks.contract import access, requests
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.tasks.context import Context


def login_link(context: Context, _: requests.Nothing) -> access.LoginLink:
    if context.keyring.url is None:
        raise TaskError(Code.HOST_UNAVAILABLE, "The daemon has no TCP port. Read its daemon.log.")
    secret, expires_at = context.keyring.new_link()
    return access.LoginLink(f"{context.keyring.url}/login?key={secret}", expires_at)


def create(context: Context, request: access.CreateToken) -> access.NewToken:
    return context.keyring.create(request.role, request.name)


def listing(context: Context, _: requests.Nothing) -> access.TokenList:
    return access.TokenList(context.keyring.tokens())


def revoke(context: Context, request: access.OneToken) -> access.TokenList:
    context.archive.reserve.backing(partial(context.keyring.revoke, request.token_id))
    return access.TokenList(context.keyring.tokens())
