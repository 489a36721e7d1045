"""One request for a page: its arguments, its calls to the action table, and its template."""

import re
import secrets
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Any, TypeVar
from urllib.parse import parse_qsl

from anyio.to_thread import run_sync
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from persona_tasks.access.keyring import Keyring
from persona_tasks.access.routing import Refusal, read_body, status_of
from persona_tasks.archive.store import Archive
from persona_tasks.contract import ids
from persona_tasks.contract.access import Role
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.limits import KIB
from persona_tasks.contract.wire import MAX_REQUEST_BYTES, too_large
from persona_tasks.owner_ui.submissions import VIEW, Submissions, with_mark
from persona_tasks.settings import Settings
from persona_tasks.tasks.action import Call
from persona_tasks.tasks.dispatch import Dispatcher

T = TypeVar("T")

LANGUAGES = {"en": "English", "zh-Hans": "简体中文"}
THEMES = ("auto", "light", "dark")
LANGUAGE_COOKIE, THEME_COOKIE = "persona-tasks-language", "persona-tasks-theme"

_MAX_FORM_BYTES = 64 * KIB


PageRoute = tuple[str, str, Callable[["PageRequest"], Awaitable[Response]]]  # method, path, page
PageValues = Callable[["PageRequest", Mapping[str, Any]], Awaitable[Mapping[str, object]]]


@dataclass(frozen=True)
class Pages:
    """What all pages share."""

    settings: Settings
    archive: Archive
    keyring: Keyring
    dispatcher: Dispatcher
    further_values: Sequence[tuple[str, PageValues]]  # what features add to a template's values
    submissions: Submissions = field(default_factory=Submissions)


class PageRequest:
    def __init__(self, pages: Pages, http: Request) -> None:
        self.pages = pages
        self.http = http
        self.query = http.query_params
        self.cursor = self.query.get("cursor") or None
        self.task_id: str = http.path_params.get("task", "")
        self.is_refresh = "x-live" in http.headers  # by an open page, which gives its mark there
        self._body = b""

    @property
    def language(self) -> str:
        if (chosen := self.http.cookies.get(LANGUAGE_COOKIE, "")) in LANGUAGES:
            return chosen
        wanted = re.search(r"\b(en|zh)\b", self.http.headers.get("accept-language", ""), re.I)
        return "zh-Hans" if wanted and wanted[1].lower() == "zh" else "en"

    @property
    def address(self) -> str:
        return f"{self.http.url.path}?{self.http.url.query}".rstrip("?")

    async def call(self, name: str, **arguments: object) -> Any:
        return await self.pages.dispatcher.perform(name, arguments, Call(is_over_tcp=True))

    async def task_call(self, name: str, **arguments: object) -> Any:
        return await self.call(name, taskId=self.task_id, **arguments)

    def number(self, name: str, default: int = 0) -> int:
        given = self.http.path_params.get(name) or self.query.get(name) or str(default)
        if not re.fullmatch(r"[0-9]{1,15}", given):
            raise TaskError(Code.INVALID, f"In the address, {name} must be a whole number.")
        return int(given)

    def given(self, *names: str) -> dict[str, str]:
        """Those of the address's arguments that have a value."""
        return {name: self.query[name] for name in names if self.query.get(name)}

    async def answer_form(self, page: Callable[["PageRequest"], Awaitable[Response]]) -> Response:
        self._body = await read_body(self.http, MAX_REQUEST_BYTES)
        if f"{VIEW}=".encode() not in self._body:  # a script's
            return await page(self)
        digest = ids.digest(self.http.url.path, self._body)
        return await self.pages.submissions.once(digest, lambda: page(self))

    def form(self, max_bytes: int = _MAX_FORM_BYTES) -> dict[str, str]:
        if len(self._body) > max_bytes:
            raise Refusal(413, Code.INVALID, too_large(max_bytes).message)
        pairs = parse_qsl(self._body.decode(errors="replace"), keep_blank_values=True)
        return {name: text.replace("\r\n", "\n") for name, text in pairs}  # a browser's line ends

    async def render_form(
        self, template: str, error: TaskError | None, **values: object
    ) -> Response:
        """A page whose forms post to its own address, so that it can show their refusal."""
        status = status_of(error) if error else 200
        return await self.render(template, status, here=self.address, error=error, **values)

    async def render(self, template: str, status: int = 200, **values: object) -> Response:
        request, theme = self.http, self.http.cookies.get(THEME_COOKIE)
        view = re.sub(r"\W", "", request.headers.get("x-live", "")) or secrets.token_hex(8)
        values = {
            "view": view,
            "home": self.pages.archive.home,
            "is_answer": request.method == "POST",
            "here": self.address if request.method == "GET" else "/",
            "languages": LANGUAGES,
            "theme": theme if theme in THEMES else "auto",
            "logged_in": request.state.role is Role.OWNER,
            "task_id": self.task_id,
            "cursor": self.cursor,
            **values,
        }
        for name, further in self.pages.further_values:
            if name == template:
                values |= await further(self, values)

        def render() -> str:
            # Many a daemon never serves a page, and starts sooner without these libraries.
            from persona_tasks.owner_ui.rendering import environment

            is_page = values["logged_in"] and status < HTTPStatus.INTERNAL_SERVER_ERROR
            warnings = self.pages.archive.warnings() if is_page else []
            page = environment(self.language).get_template(template)
            is_outdated = is_page and self.pages.archive.home.config_has_changed()
            html = page.render(values, budget_warnings=warnings, config_has_changed=is_outdated)
            return with_mark(html, view)

        return HTMLResponse(await run_sync(render), status)


def see(path: str) -> Response:
    return RedirectResponse(path, 303)


def see_back(form: Mapping[str, str], otherwise: str) -> Response:
    """Return to the page that the form names, if it is one of ours."""
    back = form.get("back", "")
    return see(back if re.fullmatch(r"/(?![/\\])[!-~]*", back) else otherwise)


async def unless_damaged(reading: Awaitable[T]) -> T | None:
    """Damage to one document should not hide the rest of its task."""
    try:
        return await reading
    except TaskError as error:
        if error.code is not Code.SOURCE_CHANGED:
            raise
        return None
