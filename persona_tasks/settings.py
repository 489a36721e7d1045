"""`config.toml` and `keys.env`: what the operator decides."""

import base64
import contextlib
import os
import re
import shutil
import sysconfig
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct

from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.limits import KIB, MIB
from persona_tasks.system import variables
from persona_tasks.system.keys_file import stored_keys

LOOPBACK = ("127.0.0.1", "::1", "localhost")
DSH_KEY = "DEEPSEEK_API_KEY"
WEBHOOK_SECRET = "PERSONA_TASKS_WEBHOOK_SECRET"
WORKER_TOKEN = "PERSONA_TASKS_WORKER_TOKEN"
TEMPORAL_KEY = "TEMPORAL_API_KEY"

_PRESETS: dict[str, dict[str, Any]] = {
    "codex": {
        "command": ["codex-acp"],
        "pass_env": ["CODEX_API_KEY", "OPENAI_API_KEY"],
        "env": {"NO_BROWSER": "1", "INITIAL_AGENT_MODE": "workspace-write"},
        "description": "Codex: a coding agent with shell and file tools",
    },
    "opencode": {
        "command": ["opencode", "acp"],
        "env": {
            "OPENCODE_DISABLE_AUTOUPDATE": "1",
            # Nobody sees a session's title, and OpenCode does not count the tokens that it takes.
            "OPENCODE_CONFIG_CONTENT": '{"agent": {"title": {"disable": true}}}',
        },
        "startup_timeout_seconds": 60,
        "description": "OpenCode: a coding agent with shell and file tools",
    },
}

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

    @property
    def shares_history(self) -> bool:
        """Whether it may keep files outside the task's own folders, out of forget's reach."""
        return any(map(variables.may_hold_history, (*self.env, *self.pass_env)))

    @property
    def shares_sessions(self) -> bool:
        """Whether its conversations are among those files."""
        return any(name in variables.SESSION_FOLDERS for name in (*self.env, *self.pass_env))


class AcpWorker(_Worker, frozen=True, kw_only=True, tag="acp"):
    command: Command
    preset: Literal["codex", "opencode"] | None = None


class DshWorker(_Worker, frozen=True, kw_only=True, tag="dsh"):
    command: Command = ("dsh",)
    pass_env: tuple[Variable, ...] = (DSH_KEY,)


class CommandWorker(_Worker, frozen=True, kw_only=True, tag="command"):
    command: Command
    output: Literal["text", "jsonl"] = "text"


class FixtureWorker(_Worker, frozen=True, kw_only=True, tag="fixture"):
    path: Text
    delay_seconds: Annotated[float, Meta(ge=0, le=3600)] = 0


class RemoteWorker(
    Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, tag_field="driver", tag="remote"
):
    """Its command, keys and permissions are those of the same name on the machine that runs it."""

    host: Literal["temporal"]
    queue: Annotated[str, Meta(pattern=r"^[\w.-]{1,64}$")]
    description: Annotated[str, Meta(max_length=200)] = ""
    timeout_seconds: Seconds = 3600


Worker = AcpWorker | DshWorker | CommandWorker | FixtureWorker

DRIVERS: dict[str, type[Worker]] = {
    "acp": AcpWorker,
    "dsh": DshWorker,
    "command": CommandWorker,
    "fixture": FixtureWorker,
}
_MACHINES_KEYS = {"driver", *AcpWorker.__struct_fields__} - set(RemoteWorker.__struct_fields__)


class Learning(Struct, frozen=True, forbid_unknown_fields=True):
    enabled: bool = True
    playbook: Literal["off", "shadow", "enforce"] = "enforce"
    files: Literal["off", "shadow", "enforce"] = "off"
    memory: Literal["off", "shadow", "enforce"] = "off"
    publish_folders: tuple[Annotated[Text, Meta(min_length=1)], ...] = ()
    always_tokens: Annotated[int, Meta(ge=0, le=100_000)] = 2400  # Claude Code shows no more
    auto_accept: tuple[Annotated[Text, Meta(min_length=1)], ...] = ()
    owner_speaks: bool = False
    distiller: str | None = None
    distil_at_signals: Annotated[int, Meta(ge=1, le=1000)] = 5
    distil_after_hours: Annotated[float, Meta(gt=0, le=8760)] = 24
    daily_runs: Annotated[int, Meta(ge=0, le=1000)] = 4
    input_chars: Annotated[int, Meta(ge=8000, le=1_000_000)] = 24_000
    report_style: Literal["brief", "detailed"] = "detailed"


class Temporal(Struct, frozen=True, forbid_unknown_fields=True):
    address: Annotated[str, Meta(pattern=r"^[\w.:\[\]-]+:\d+$")] = "127.0.0.1:7233"
    namespace: Annotated[Text, Meta(min_length=1)] = "default"
    tls: bool = False
    ca_file: Text | None = None
    cert_file: Text | None = None
    key_file: Text | None = None
    lost_seconds: Annotated[float, Meta(ge=2, le=86_400)] = 60
    allow_plain_http: bool = False

    def __post_init__(self) -> None:
        if not 0 < int(self.address.rpartition(":")[2]) <= 65_535:
            raise ValueError("address has no such port")
        if bool(self.cert_file) != bool(self.key_file):
            raise ValueError("set both cert_file and key_file, or neither")
        if (self.ca_file or self.cert_file) and not self.tls:
            raise ValueError("files for TLS need tls = true")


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
    webhook_url: Annotated[str, Meta(pattern=r"^https?://[^\s/]\S*$")] | None = None
    learning: Learning = Learning()
    temporal: Temporal = Temporal()
    workers: dict[str, Worker | RemoteWorker] = {}

    @property
    def local_workers(self) -> dict[str, Worker]:
        return {k: each for k, each in self.workers.items() if not isinstance(each, RemoteWorker)}

    @property
    def queues(self) -> dict[str, list[str]]:
        """Each of Temporal's task queues, with the workers that use it."""
        found: dict[str, list[str]] = {}
        for name, worker in self.workers.items():
            if isinstance(worker, RemoteWorker):
                found.setdefault(worker.queue, []).append(name)
        return found

    def shares_history(self, name: str) -> bool:
        """How a remote worker is set up, only its machine knows."""
        worker = self.workers.get(name)
        return isinstance(worker, RemoteWorker) or bool(worker and worker.shares_history)

    def queue_of(self, name: str) -> str | None:
        worker = self.workers.get(name)
        return worker.queue if isinstance(worker, RemoteWorker) else None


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


def find_program(name: str, search_path: str) -> str | None:
    if name == "dsh":  # the `dsh` extra installs it beside us, which need not be on PATH
        search_path = os.pathsep.join([sysconfig.get_path("scripts"), search_path])
    return shutil.which(name, path=search_path)


def webhook_secret(keys_path: Path) -> bytes:
    given = passed_variables([WEBHOOK_SECRET], keys_path).get(WEBHOOK_SECRET, "")
    with contextlib.suppress(ValueError):
        secret = base64.b64decode(given.removeprefix("whsec_"), validate=True)
        if len(secret) >= 24:
            return secret
    raise TaskError(
        Code.INVALID,
        f"webhook_url needs {WEBHOOK_SECRET} in {keys_path}: whsec_, then at least 24 random "
        "bytes in base64, as from `openssl rand -base64 32`.",
    )


def passed_variables(names: Sequence[str], keys_path: Path) -> dict[str, str]:
    """Their values, from our environment or else from `keys.env`."""
    keys = stored_keys(keys_path) if names else {}
    found = {name: os.environ.get(name) or keys.get(name) for name in names}
    return {name: value for name, value in found.items() if value}


def _checked(table: dict[str, Any]) -> Settings:
    if not (entries := table.get("workers")):
        entries = _installed_agents()
        table = {"default_worker": next(iter(entries))} | table
    if not isinstance(entries, dict):
        raise ValueError("workers: write each worker as a [workers.NAME] table")
    workers = {name: _worker(name, entry) for name, entry in entries.items()}
    for key, shape in (("learning", Learning), ("temporal", Temporal)):
        if isinstance(table.get(key), dict):
            convert_table(table[key], shape, f"{key}.")  # for the better message
    settings = convert_table(table | {"workers": {}}, Settings, "")
    named = {
        "default_worker": settings.default_worker,
        "learning.distiller": settings.learning.distiller,
    }
    for key, name in named.items():
        if name not in (None, *workers):
            raise ValueError(f"{key}: choose one of {', '.join(workers)}")
    url = settings.public_url and settings.public_url.rstrip("/")
    if url is not None and not re.fullmatch(r"https?://[A-Za-z0-9.:\[\]-]+", url):
        raise ValueError("public_url: write it as https://HOST or https://HOST:PORT, with no path")
    if url is None and settings.host not in LOOPBACK:
        raise ValueError("host: beyond loopback, also set public_url to the address that you use")
    # Browsers leave out a scheme's own port.
    url = url and re.sub(r"^(https:.*):443$|^(http:.*):80$", r"\1\2", url)
    return msgspec.structs.replace(settings, workers=workers, public_url=url)


def _installed_agents() -> dict[str, Any]:
    path, dsh = os.environ.get("PATH", os.defpath), {"deepseek": {"driver": "dsh"}}
    found: dict[str, Any] = dict(dsh) if find_program("dsh", path) else {}
    for name, preset in _PRESETS.items():
        if find_program(preset["command"][0], path):
            found[name] = {"preset": name}
    return found or dsh  # with none, its absence is what gets explained


def _with_preset(entry: dict[str, Any], where: str) -> dict[str, Any]:
    if (preset := _PRESETS.get(str(entry["preset"]))) is None:
        raise ValueError(f"{where}preset: set it to one of {', '.join(_PRESETS)}")
    merged = {"driver": "acp"} | preset | entry
    if isinstance(merged["env"], dict) and isinstance(passed := merged.get("pass_env", []), list):
        defaults = {name: text for name, text in preset["env"].items() if name not in passed}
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


def convert_table(table: dict[str, Any], shape: type[T], where: str) -> T:
    """Raises ValueError with the key, after `where`, and the cause."""
    valid = shape.__struct_fields__
    for key in table:
        if key not in valid:
            raise ValueError(f"{where}{key}: no such setting here; valid: {', '.join(valid)}")
    try:
        return msgspec.convert(table, shape)
    except msgspec.ValidationError as error:
        cause, _, key = str(error).partition(" - at `")
        key = key.rpartition("$.")[2].rstrip("`")
        raise ValueError(f"{(where + key).rstrip('.: ')}: {cause}") from None
