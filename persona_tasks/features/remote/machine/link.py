"""A machine's calls to the daemon."""

import json
import ssl
from collections.abc import AsyncIterable
from typing import TypeVar

import httpx2
import msgspec
from msgspec import Struct

from persona_tasks.contract.errors import Code, Failure, TaskError
from persona_tasks.contract.wire import to_json
from persona_tasks.features.remote import contract
from persona_tasks.features.remote.shared import own_version

T = TypeVar("T")

_ANSWER_SECONDS = 30


class DaemonLink:
    def __init__(self, url: str, token: str, key: str, ca_file: str | None) -> None:
        self._http = httpx2.AsyncClient(
            base_url=f"{url.rstrip('/')}{contract.ROUTE}/",
            headers={
                "authorization": f"Bearer {token}",
                contract.KEY_HEADER: key,
                contract.VERSION_HEADER: own_version(),
            },
            verify=ssl.create_default_context(cafile=ca_file) if ca_file else True,
            timeout=_ANSWER_SECONDS,
            trust_env=False,
        )

    async def call(
        self,
        name: str,
        request: Struct,
        reply: type[T],
        body: bytes | AsyncIterable[bytes] | None = None,
    ) -> T:
        """With a body, the request goes in a header. No answer raises HOST_UNAVAILABLE."""
        content, headers = body, {contract.META_HEADER: json.dumps(to_json(request))}
        if body is None:
            content, headers = msgspec.json.encode(request), {}
        try:
            response = await self._http.post(name, content=content, headers=headers)
            if response.is_success:
                return msgspec.json.decode(response.content, type=reply)
            failure = msgspec.json.decode(response.content, type=Failure)
        except (httpx2.HTTPError, msgspec.DecodeError) as error:  # a proxy's page is no answer
            cause = str(error) if isinstance(error, httpx2.ConnectError) else type(error).__name__
            raise TaskError(
                Code.HOST_UNAVAILABLE, f"The daemon does not answer ({cause})."
            ) from None
        if response.status_code == httpx2.codes.UNAUTHORIZED:
            raise TaskError(Code.HOST_UNAVAILABLE, "The daemon does not know this machine's token.")
        raise TaskError(failure.code, failure.message)

    async def close(self) -> None:
        await self._http.aclose()
