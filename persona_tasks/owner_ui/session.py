"""Logging in and out, and the choice of language and theme.

Browsers send a cookie to every port of its host, also to a server that a worker started. So a login
has a second half, its key, which stays with our own origin: in the address of each page, from there
in the Referer of what the page asks for, and in local storage for an address that lacks it.
"""

import os
from functools import partial

from anyio.to_thread import run_sync
from starlette.responses import Response

from persona_tasks.access.keyring import LOGIN_MS
from persona_tasks.access.routing import Refusal
from persona_tasks.contract import ids
from persona_tasks.contract.errors import Code, storage_error
from persona_tasks.home import Home
from persona_tasks.owner_ui.request import (
    LANGUAGE_COOKIE,
    LANGUAGES,
    THEME_COOKIE,
    THEMES,
    PageRequest,
    see,
    see_back,
)

LOGIN_KEY = "login"  # its name in an address

_YEAR_SECONDS = 365 * 86_400


def cookie_name(home: Home) -> str:
    """The login's cookie. Cookies ignore ports, so two homes on one machine need two names."""
    return f"persona-tasks-{ids.digest(os.fsencode(home.path))[:12]}"


async def log_in(request: PageRequest) -> Response:
    pages = request.pages
    if request.http.method == "HEAD" or not pages.keyring.use_link(request.query.get("key", "")):
        raise Refusal(401, Code.FORBIDDEN, "That link has been used, or has expired.")
    create = partial(pages.archive.reserve.backing, pages.keyring.create_login, to_forget=True)
    try:  # on a full disk the owner comes here to forget something
        cookie, key = await run_sync(create)
    except OSError as error:
        raise storage_error(error) from None
    response = see(f"/?{LOGIN_KEY}={key}")
    # Lax, so that a link to a task works from elsewhere. Writes are guarded by their Origin.
    response.set_cookie(
        cookie_name(pages.archive.home),
        cookie,
        max_age=LOGIN_MS // 1000,
        httponly=True,
        samesite="lax",
        secure=(pages.settings.public_url or "").startswith("https:"),
    )
    return response


async def log_out(request: PageRequest) -> Response:
    await request.call("tokens.revoke", tokenId=request.http.state.token.token_id)
    response = see("/")
    response.delete_cookie(cookie_name(request.pages.archive.home))
    return response


async def set_preferences(request: PageRequest) -> Response:
    form = request.form()
    response = see_back(form, "/")
    for name, cookie, valid in (
        ("language", LANGUAGE_COOKIE, LANGUAGES),
        ("theme", THEME_COOKIE, THEMES),
    ):
        if form.get(name) in valid:
            response.set_cookie(cookie, form[name], max_age=_YEAR_SECONDS, httponly=True)
    return response
