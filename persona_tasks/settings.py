"""`config.toml`: what the operator decides. Features add keys of their own."""

import functools
import os
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

import msgspec
from msgspec import Meta, Struct

from persona_tasks import feature
from persona_tasks.contract.config import Dollars, Seconds, Text, convert_table
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.limits import KIB, MIB
from persona_tasks.contract.wire import compose
from persona_tasks.home import Home
from persona_tasks.runner.drivers import DRIVERS, AnyWorker
from persona_tasks.runner.drivers.acp.worker import AcpWorker
from persona_tasks.runner.presets import PRESETS
from persona_tasks.runner.worker import Worker, find_program
from persona_tasks.system import variables
from persona_tasks.system.keys_file import readable_keys
from persona_tasks.system.redaction import Secrets, secrets_in

LOOPBACK = ("127.0.0.1", "::1", "localhost")

_DSH = {"deepseek": {"driver": "dsh"}}


class RemoteWorker(
    Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, tag_field="driver", tag="remote"
):
    """A worker on another machine, whose own config.toml has its command, keys and permissions."""

    default_description: ClassVar[str] = (
        "On another machine: it starts in an empty folder, without your files"
    )

    host: Literal["temporal"]  # how the task reaches its machine
    queue: Annotated[str, Meta(pattern=r"^[\w.-]{1,64}$")]  # the queue that its machines serve
    description: Annotated[str, Meta(max_length=200)] = ""  # what `inspect` tells the persona
    timeout_seconds: Seconds = 3600  # the deadline, which a call can only shorten


_MACHINES_KEYS = {"driver", *AcpWorker.__struct_fields__} - set(RemoteWorker.__struct_fields__)


class Settings(Struct, frozen=True, forbid_unknown_fields=True):
    default_worker: str | None = None  # the worker for a call that names none, if there are several
    # tasks that run at once on this machine; the rest queue in order
    max_running: Annotated[int, Meta(ge=1, le=1024)] = 4
    # tasks that may wait in the queue; further ones are refused
    max_queued: Annotated[int, Meta(ge=0, le=65_536)] = 256
    # once the day's tasks have cost this much, new ones wait for the next day
    daily_cost_usd: Dollars | None = None
    # folders that a persona may name besides its own
    allowed_workspaces: tuple[Annotated[Text, Meta(min_length=1)], ...] = ()
    reply_bytes: Annotated[int, Meta(ge=2000, le=MIB)] = 10_000  # the largest reply of a tool
    # output kept for one task; past it the worker goes on, and only its report is kept
    spool_bytes: Annotated[int, Meta(ge=64 * KIB)] = 256 * MIB
    # how long an agent's own session is kept for follow-ups
    resume_days: Annotated[float, Meta(ge=0, le=36_500)] = 7
    # ended tasks are pruned once they are this old; imported sessions are not
    keep_days: Annotated[float, Meta(gt=0, le=36_500)] | None = None
    # whether the persona may search and read the imported sessions of other projects too
    persona_reads_all_imports: bool = False
    persona_may_forget: bool = True  # whether the persona gets the `memory_forget` tool
    # the address to listen at; beyond loopback it needs `public_url`
    host: Annotated[Text, Meta(min_length=1)] = "127.0.0.1"
    # for the pages, the API and `/mcp`; without it, a free one is chosen and remembered
    port: Annotated[int, Meta(ge=1, le=65_535)] | None = None
    public_url: Text | None = None  # the address that browsers use behind a proxy
    # one `[workers.NAME]` table each; without any, the agents that are installed
    workers: dict[str, AnyWorker | RemoteWorker] = {}

    @property
    def local_workers(self) -> dict[str, Worker]:
        return {k: each for k, each in self.workers.items() if not isinstance(each, RemoteWorker)}

    @property
    def queues(self) -> dict[str, list[str]]:
        """Each queue of remote work, with the workers that use it."""
        found: dict[str, list[str]] = {}
        for name, worker in self.workers.items():
            if isinstance(worker, RemoteWorker):
                found.setdefault(worker.queue, []).append(name)
        return found

    def shares_history(self, name: str) -> bool:
        """Whether forget may miss files of this worker. Of a remote one, only its machine knows."""
        worker = self.workers.get(name)
        return isinstance(worker, RemoteWorker) or bool(worker and worker.shares_history)

    def secrets(self, home: Home) -> Secrets:
        """Those in `keys.env`, and those that any worker is given."""
        found = secrets_in(variables.own(variables.NETWORK))
        for worker in self.local_workers.values():
            found |= worker.secrets()
        return found | secrets_in(readable_keys(home.keys))

    def queue_of(self, name: str) -> str | None:
        worker = self.workers.get(name)
        return worker.queue if isinstance(worker, RemoteWorker) else None

    def check_worker_name(self, key: str, name: str | None) -> None:
        if name not in (None, *self.workers):
            raise ValueError(f"{key}: choose one of {', '.join(self.workers)}")


@functools.cache
def settings_shape() -> type[Settings]:
    return compose(Settings, (each.settings for each in feature.installed().values()))


def check_keys(settings: Settings, home: Home) -> None:
    """Raise if a feature that is set up lacks its secret."""
    for each in feature.installed().values():
        each.check_keys(settings, home)


def load_settings(path: Path) -> Settings:
    """Read `config.toml`. Without one, or without workers in it, use the installed agents."""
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


def _checked(table: dict[str, Any]) -> Settings:
    if not (entries := table.get("workers")):
        entries = installed_agents() or _DSH  # with none, its absence is what gets explained
        table = {"default_worker": next(iter(entries))} | table
    if not isinstance(entries, dict):
        raise ValueError("workers: write each worker as a [workers.NAME] table")
    workers = {name: _worker(name, entry) for name, entry in entries.items()}
    shape = settings_shape()
    for each in msgspec.structs.fields(shape):
        if isinstance(each.default, Struct) and isinstance(table.get(each.name), dict):
            convert_table(table[each.name], each.type, f"{each.name}.")  # for the better message
    settings = convert_table(table | {"workers": {}}, shape, "")
    settings = msgspec.structs.replace(settings, workers=workers)
    settings.check_worker_name("default_worker", settings.default_worker)
    for installed in feature.installed().values():
        installed.check_settings(settings)
    return msgspec.structs.replace(settings, public_url=_public_url(settings))


def _public_url(settings: Settings) -> str | None:
    url = settings.public_url and settings.public_url.rstrip("/")
    if url is not None and not re.fullmatch(r"https?://[A-Za-z0-9.:\[\]-]+", url):
        raise ValueError("public_url: write it as https://HOST or https://HOST:PORT, with no path")
    if url is None and settings.host not in LOOPBACK:
        raise ValueError("host: beyond loopback, also set public_url to the address that you use")
    # Browsers leave out a scheme's own port.
    return url and re.sub(r"^(https:.*):443$|^(http:.*):80$", r"\1\2", url)


def installed_agents() -> dict[str, Any]:
    """Each with its table for `config.toml`."""
    path = os.environ.get("PATH", os.defpath)
    found: dict[str, Any] = dict(_DSH) if find_program("dsh", path) else {}
    for name, preset in PRESETS.items():
        if find_program(preset.program, path):
            found[name] = {"preset": name}
    return found


def _with_preset(entry: dict[str, Any], where: str) -> dict[str, Any]:
    if (preset := PRESETS.get(str(entry["preset"]))) is None:
        raise ValueError(f"{where}preset: set it to one of {', '.join(PRESETS)}")
    merged = {"driver": "acp", "env": {}} | preset.settings | entry
    if isinstance(merged["env"], dict) and isinstance(passed := merged.get("pass_env", []), list):
        defaults = {
            name: text
            for name, text in preset.settings.get("env", {}).items()
            if name not in passed
        }
        merged["env"] = defaults | merged["env"]
    return merged


def _worker(name: str, entry: object) -> Worker | RemoteWorker:
    where = f"workers.{name}."
    if not re.fullmatch(r"[\w.-]{1,64}", name):
        raise ValueError(f"workers.{name!r}: a name is 1 to 64 letters, digits, '.', '_' or '-'")
    if isinstance(entry, dict) and entry.keys() & {"host", "queue"}:
        if misplaced := entry.keys() & _MACHINES_KEYS:
            key = min(misplaced)
            raise ValueError(f"{where}{key}: set it in the config.toml of the worker's machine")
        return convert_table(entry, RemoteWorker, where)
    if isinstance(entry, dict) and "preset" in entry:
        entry = _with_preset(entry, where)
    if not isinstance(entry, dict) or str(entry.get("driver")) not in DRIVERS:
        raise ValueError(f"{where}driver: set it to one of {', '.join(DRIVERS)}")
    options = {key: value for key, value in entry.items() if key != "driver"}
    return convert_table(options, DRIVERS[entry["driver"]], where)
