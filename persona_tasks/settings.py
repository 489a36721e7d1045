"""`config.toml` and `keys.env`: what the operator decides."""

import os
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from dotenv import dotenv_values
from msgspec import Meta, Struct

from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.limits import KIB, MIB

BASIC_VARIABLES = ("PATH", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "USER", "LOGNAME", "SHELL")
DSH_KEY = "DEEPSEEK_API_KEY"

T = TypeVar("T", bound=Struct)
Text = Annotated[str, Meta(pattern=r"^[^\x00]*$")]
Variable = Annotated[str, Meta(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]
Seconds = Annotated[float, Meta(gt=0, le=31_536_000)]
Command = Annotated[tuple[Text, ...], Meta(min_length=1)]


class _Worker(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, tag_field="driver"):
    description: Annotated[str, Meta(max_length=200)] = ""
    pass_env: tuple[Variable, ...] = ()
    env: dict[Variable, Text] = {}
    permissions: Literal["ask", "allow", "deny"] = "ask"
    approval_timeout_seconds: Seconds = 900
    startup_timeout_seconds: Seconds = 30
    timeout_seconds: Seconds = 3600


class AcpWorker(_Worker, frozen=True, kw_only=True, tag="acp"):
    command: Command


class DshWorker(_Worker, frozen=True, kw_only=True, tag="dsh"):
    command: Command = ("dsh",)
    pass_env: tuple[Variable, ...] = (DSH_KEY,)


class CommandWorker(_Worker, frozen=True, kw_only=True, tag="command"):
    command: Command
    output: Literal["text", "jsonl"] = "text"


class FixtureWorker(_Worker, frozen=True, kw_only=True, tag="fixture"):
    path: Text
    delay_seconds: Annotated[float, Meta(ge=0, le=3600)] = 0


Worker = AcpWorker | DshWorker | CommandWorker | FixtureWorker

DRIVERS: dict[str, type[Worker]] = {
    "acp": AcpWorker,
    "dsh": DshWorker,
    "command": CommandWorker,
    "fixture": FixtureWorker,
}


class Settings(Struct, frozen=True, forbid_unknown_fields=True):
    default_worker: str | None = None
    max_running: Annotated[int, Meta(ge=1, le=1024)] = 4
    max_queued: Annotated[int, Meta(ge=0, le=65_536)] = 256
    allowed_workspaces: tuple[Annotated[Text, Meta(min_length=1)], ...] = ()
    reply_bytes: Annotated[int, Meta(ge=2000, le=MIB)] = 10_000
    spool_bytes: Annotated[int, Meta(ge=64 * KIB)] = 256 * MIB
    resume_days: Annotated[float, Meta(ge=0, le=36_500)] = 7
    persona_may_forget: bool = True
    host: Annotated[Text, Meta(min_length=1)] = "127.0.0.1"
    port: Annotated[int, Meta(ge=1, le=65_535)] | None = None
    public_url: Text | None = None
    workers: dict[str, Worker] = {}


def load_settings(path: Path) -> Settings:
    """Read `config.toml`. Without one, or without workers in it, DSH is the only worker."""
    try:
        table = tomllib.loads(path.read_text("utf-8-sig")) if path.exists() else {}
        return _checked(table)
    except UnicodeError:
        problem = "it is not UTF-8 text"
    except OSError as error:
        problem = str(error.strerror)
    except ValueError as error:
        problem = str(error)
    raise TaskError(Code.INVALID, f"{path}: {problem}. Correct the file and try again.")


def passed_variables(worker: Worker, keys_path: Path) -> dict[str, str]:
    """The worker's `pass_env` values, from our environment or else from `keys.env`."""
    if not worker.pass_env:
        return {}
    try:
        keys = dotenv_values(keys_path, encoding="utf-8-sig", interpolate=False)
    except (OSError, UnicodeError):
        raise TaskError(
            Code.INVALID, f"Cannot read {keys_path}. Save it as UTF-8, one NAME=value a line."
        ) from None
    if any("\0" in (value or "") for value in keys.values()):
        raise TaskError(Code.INVALID, f"{keys_path} holds a NUL byte. Save it as UTF-8 text.")
    found = {name: os.environ.get(name) or keys.get(name) for name in worker.pass_env}
    return {name: value for name, value in found.items() if value}


def _checked(table: dict[str, Any]) -> Settings:
    entries = table.get("workers") or {"deepseek": {"driver": "dsh"}}
    if not isinstance(entries, dict):
        raise ValueError("workers: write each worker as a [workers.NAME] table")
    workers = {name: _worker(name, entry) for name, entry in entries.items()}
    settings = _convert(table | {"workers": {}}, Settings, "")
    if settings.default_worker not in (None, *workers):
        raise ValueError(f"default_worker: choose one of {', '.join(workers)}")
    url = settings.public_url and settings.public_url.rstrip("/")
    if url is not None and not re.fullmatch(r"https?://[A-Za-z0-9.:\[\]-]+", url):
        raise ValueError("public_url: write it as https://HOST or https://HOST:PORT, with no path")
    if url is None and settings.host not in ("127.0.0.1", "::1", "localhost"):
        raise ValueError("host: beyond loopback, also set public_url to the address that you use")
    # Browsers leave out a scheme's own port.
    url = url and re.sub(r"^(https:.*):443$|^(http:.*):80$", r"\1\2", url)
    return msgspec.structs.replace(settings, workers=workers, public_url=url)


def _worker(name: str, entry: object) -> Worker:
    where = f"workers.{name}."
    if not re.fullmatch(r"[\w.-]{1,64}", name):
        raise ValueError(f"workers.{name!r}: a name is 1 to 64 letters, digits, '.', '_' or '-'")
    if not isinstance(entry, dict) or str(entry.get("driver")) not in DRIVERS:
        raise ValueError(f"{where}driver: set it to one of {', '.join(DRIVERS)}")
    options = {key: value for key, value in entry.items() if key != "driver"}
    return _convert(options, DRIVERS[entry["driver"]], where)


def _convert(table: dict[str, Any], shape: type[T], where: str) -> T:
    valid = shape.__struct_fields__
    for key in table:
        if key not in valid:
            raise ValueError(f"{where}{key}: no such setting here; valid: {', '.join(valid)}")
    try:
        return msgspec.convert(table, shape)
    except msgspec.ValidationError as error:
        cause, _, key = str(error).partition(" - at `")
        key = key.rpartition("$.")[2].rstrip("`")
        raise ValueError(f"{(where + key).rstrip('.')}: {cause}") from None
