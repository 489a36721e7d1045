"""Makes a form that is sent twice, as by a double click, act once.

Each view of a page has a mark, which its forms send along. The same mark with the same fields is
the same submission, and is led where the first was.
"""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from http import HTTPStatus

import anyio
from starlette.responses import Response

VIEW = "view"  # the mark's field

_REMEMBERED = 256
_FORM = re.compile(r'<form [^>]*method="post"[^>]*>')  # all other text on a page is escaped


def with_mark(page: str, view: str) -> str:
    return _FORM.sub(rf'\g<0><input type="hidden" name="{VIEW}" value="{view}">', page)


@dataclass
class _Submission:
    turn: anyio.Lock = field(default_factory=anyio.Lock)
    redirect: Response | None = None  # a page is never kept, since it holds a task's text


class Submissions:
    def __init__(self) -> None:
        self._latest: dict[str, _Submission] = {}

    async def once(self, digest: str, act: Callable[[], Awaitable[Response]]) -> Response:
        submission = self._latest.setdefault(digest, _Submission())
        if len(self._latest) > _REMEMBERED:
            del self._latest[next(iter(self._latest))]
        async with submission.turn:
            response = submission.redirect or await act()
            if response.status_code == HTTPStatus.SEE_OTHER:
                submission.redirect = response
            return response
