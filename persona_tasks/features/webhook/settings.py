"""Where notices go, and the secret that signs them."""

import base64
import contextlib
from typing import TYPE_CHECKING, Annotated

from msgspec import Meta, Struct

from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.wire import part_of
from persona_tasks.home import Home
from persona_tasks.system.keys_file import passed_variables

if TYPE_CHECKING:  # every command loads this file, and most need no settings
    from persona_tasks.settings import Settings

SECRET = "PERSONA_TASKS_WEBHOOK_SECRET"


class WebhookSettings(Struct, frozen=True):
    # where to post that a task is ready
    webhook_url: Annotated[str, Meta(pattern=r"^https?://[^\s/]\S*$")] | None = None


def url_of(settings: "Settings") -> str | None:
    return part_of(settings, WebhookSettings).webhook_url


def read_secret(home: Home) -> bytes:
    given = passed_variables([SECRET], home.keys).get(SECRET, "")
    with contextlib.suppress(ValueError):
        secret = base64.b64decode(given.removeprefix("whsec_"), validate=True)
        if len(secret) >= 24:
            return secret
    raise TaskError(
        Code.INVALID,
        f"webhook_url needs {SECRET} in {home.keys}: whsec_, then at least 24 random "
        "bytes in base64, as from `openssl rand -base64 32`.",
    )
