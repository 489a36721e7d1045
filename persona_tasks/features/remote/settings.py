"""The `[temporal]` table of `config.toml`, and the keys of remote work."""

from typing import TYPE_CHECKING, Annotated

from msgspec import Meta, Struct

from persona_tasks.contract.config import Text
from persona_tasks.contract.wire import part_of

if TYPE_CHECKING:  # every command loads this file, and most need no settings
    from persona_tasks.settings import Settings

WORKER_TOKEN = "PERSONA_TASKS_WORKER_TOKEN"
TEMPORAL_KEY = "TEMPORAL_API_KEY"


class Temporal(Struct, frozen=True, forbid_unknown_fields=True):
    # where Temporal is
    address: Annotated[str, Meta(pattern=r"^[\w.:\[\]-]+:\d+$")] = "127.0.0.1:7233"
    namespace: Annotated[Text, Meta(min_length=1)] = "default"  # its namespace
    tls: bool = False  # whether to reach it over TLS
    ca_file: Text | None = None  # with `tls`, the PEM file of a private authority
    cert_file: Text | None = None  # with `tls`, the PEM certificate for mutual TLS
    key_file: Text | None = None  # that certificate's key
    # a task is `unknown` when neither the daemon nor Temporal has heard of it for this long
    lost_seconds: Annotated[float, Meta(ge=2, le=86_400)] = 60
    # lets prompts and tokens cross the network unencrypted; both ends must set it
    allow_plain_http: bool = False

    def __post_init__(self) -> None:
        if not 0 < int(self.address.rpartition(":")[2]) <= 65_535:
            raise ValueError("address has no such port")
        if bool(self.cert_file) != bool(self.key_file):
            raise ValueError("set both cert_file and key_file, or neither")
        if (self.ca_file or self.cert_file) and not self.tls:
            raise ValueError("files for TLS need tls = true")


class RemoteSettings(Struct, frozen=True):
    temporal: Temporal = Temporal()


def temporal_of(settings: "Settings") -> Temporal:
    return part_of(settings, RemoteSettings).temporal
