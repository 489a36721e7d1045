"""Tells the operator's server that a task is ready, as Standard Webhooks describes."""

import base64
import hmac
from datetime import UTC, datetime

import anyio
import httpx2
import msgspec
from anyio.to_thread import run_sync

from persona_tasks.archive.store import Archive
from persona_tasks.contract import ids
from persona_tasks.features.webhook import notices
from persona_tasks.features.webhook.notices import Notice
from persona_tasks.settings import LOOPBACK
from persona_tasks.system import jobs
from persona_tasks.system.jobs import Job

_RETRY_SECONDS = (1, 5, 30, 300, 1800, 7200, 18_000, 36_000, 36_000)
_ANSWER_SECONDS = 15
_POLL_SECONDS = 0.25
_AT_ONCE = 16


class Webhook:
    def __init__(self, url: str, secret: bytes, archive: Archive) -> None:
        self._url = url
        self._secret = secret
        self._archive = archive
        self.job = Job(
            "sending notices to the webhook",
            self._send_due,
            _POLL_SECONDS,
            retry_seconds=_ANSWER_SECONDS,
        )

    async def _send_due(self) -> None:
        if not (due := await run_sync(self._due)):
            return
        may_use_proxy = httpx2.URL(self._url).host not in LOOPBACK
        async with httpx2.AsyncClient(timeout=_ANSWER_SECONDS, trust_env=may_use_proxy) as client:
            while due:
                async with anyio.create_task_group() as sending:
                    for notice in due:
                        sending.start_soon(self._attempt, client, notice)
                due = await run_sync(self._due)

    def _due(self) -> list[Notice]:
        waiting = self._archive.catalogue.read(notices.earliest, _AT_ONCE)
        return [notice for notice in waiting if notice.due_at <= ids.now()]

    async def _attempt(self, client: httpx2.AsyncClient, notice: Notice) -> None:
        write = self._archive.catalogue.write
        is_done = notice.task_id in self._archive.tombstones or await self._post(client, notice)
        if is_done or notice.attempts >= len(_RETRY_SECONDS):
            await run_sync(write, notices.remove, notice.notice_id)
        else:
            due_at = ids.now() + 1000 * _RETRY_SECONDS[notice.attempts]
            await run_sync(write, notices.postpone, notice.notice_id, due_at)

    async def _post(self, client: httpx2.AsyncClient, notice: Notice) -> bool:
        data = {"taskId": notice.task_id, "status": notice.status}
        news = "lessons.proposed" if notice.status == notices.DISTILLED else "task.ready"
        occurred = datetime.fromtimestamp(notice.occurred_at / 1000, UTC)
        body = msgspec.json.encode({"type": news, "timestamp": occurred, "data": data})
        now = ids.now() // 1000
        signature = hmac.digest(
            self._secret, f"{notice.notice_id}.{now}.".encode() + body, "sha256"
        )
        headers = {
            "content-type": "application/json",
            "webhook-id": notice.notice_id,
            "webhook-timestamp": str(now),
            "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
        }
        with jobs.attempt("calling the webhook"), anyio.fail_after(_ANSWER_SECONDS):
            async with client.stream("POST", self._url, content=body, headers=headers) as reply:
                if reply.status_code != httpx2.codes.GONE:
                    reply.raise_for_status()
            return True
        return False
