"""Every request over TCP passes here: Host, Origin, size, and who is calling."""

import ipaddress
import re
from urllib.parse import quote, urlsplit

from starlette.datastructures import MutableHeaders, QueryParams
from starlette.requests import Request
from starlette.responses import RedirectResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from persona_tasks.access.routing import Refusal, failure_response
from persona_tasks.contract.access import TokenInfo
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.wire import MAX_REQUEST_BYTES, too_large
from persona_tasks.daemon.assembly import Daemon
from persona_tasks.owner_ui.session import LOGIN_KEY, cookie_name

_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "cache-control": "no-store",  # a browser's cache is out of forget's reach
}


class Gate:
    def __init__(self, app: ASGIApp, daemon: Daemon) -> None:
        self._app = app
        self._daemon = daemon
        self._public = urlsplit(daemon.settings.public_url or "")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        request, app = Request(scope), self._app
        try:
            self._check(request)
        except TaskError as error:
            app = failure_response(error)
        else:
            token, address = self._token(request)
            request.state.token, request.state.role = token, token and token.role
            app = RedirectResponse(address, 307) if address else app
        await app(scope, receive, send_with_headers)

    def _check(self, request: Request) -> None:
        host, public = request.headers.get("host", "").lower(), self._public
        if not (_is_loopback(host) or (host and host == public.netloc.lower())):
            raise TaskError(
                Code.FORBIDDEN, "That Host is not this daemon's. Behind a proxy, set public_url."
            )
        own = [f"http://{host}"] if _is_loopback(host) else []
        if public.netloc:
            own.append(f"{public.scheme}://{public.netloc.lower()}")
        origin = request.headers.get("origin")
        is_foreign = request.headers.get("sec-fetch-site") in ("cross-site", "same-site")
        is_foreign_write = is_foreign and request.method not in ("GET", "HEAD")
        if is_foreign_write or origin not in (None, *own):
            raise TaskError(Code.FORBIDDEN, "Requests from other sites are refused.")
        if int(request.headers.get("content-length", 0)) > MAX_REQUEST_BYTES:
            raise Refusal(413, Code.INVALID, too_large().message)

    def _token(self, request: Request) -> tuple[TokenInfo | None, str | None]:
        """Who is calling, and for a page that lacks its login's key, its address with that."""
        keyring = self._daemon.keyring
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":  # any other scheme is for a proxy in front of us
            return keyring.find(bearer.strip()), None
        cookie = request.cookies.get(cookie_name(self._daemon.archive.home), "")
        if login := keyring.find_login(cookie, request.query_params.get(LOGIN_KEY, "")):
            return login, None
        referrers = QueryParams(request.headers.get("referer", "").partition("?")[2])
        login = keyring.find_login(cookie, key := referrers.get(LOGIN_KEY, ""))
        if not (login and "text/html" in request.headers.get("accept", "")):
            return login, None
        query = request.url.include_query_params(**{LOGIN_KEY: key}).query
        return login, f"/{quote(request.scope['path'].lstrip('/'))}?{query}"


def _is_loopback(host: str) -> bool:
    """Any port will do, because an SSH tunnel may use its own."""
    name = re.sub(r":\d{1,5}$", "", host)
    try:
        return name == "localhost" or ipaddress.ip_address(name.strip("[]")).is_loopback
    except ValueError:
        return False
