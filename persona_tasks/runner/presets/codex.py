"""Codex, through codex-acp."""

import os
import re
import tomllib
from pathlib import Path
from typing import Any

from dotenv import dotenv_values

from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.runner.presets.preset import Preset, Rights
from persona_tasks.runner.presets.users_settings import (
    bring,
    files_named_in,
    json_settings,
    table_in,
)
from persona_tasks.runner.private_home import PrivateHome
from persona_tasks.system.paths import users_folder

_SIGN_INS = ("auth.json", ".credentials.json")
_LINKED = (
    ".env",
    "AGENTS.md",
    "AGENTS.override.md",
    "rules",
    "agents",
    "hooks",
    "hooks.json",
    "plugins/cache",
)
# Settings that would put a task's state elsewhere. The private Codex home gets it instead.
_PRIVATE = {"sqlite_home": ".", "log_dir": "log"}
_DROPPED = ("debug", "experimental_thread_store", "experimental_thread_store_endpoint")
# Settings whose relative paths start from the folder of config.toml.
_PATH_SETTING = re.compile(
    r"model_instructions_file|model_catalog_json|experimental_compact_prompt_file"
    r"|agents\..*\.config_file|skills\.config\.path|sandbox_workspace_write\.writable_roots"
    r"|model_providers\..*\.auth\.cwd|otel\..*\.tls\..*"
)


def further_variables(environment: dict[str, str], keys: Path) -> dict[str, str]:
    settings, folder = _users_settings(), _users_folder()
    given = environment.keys() | _variables_in_file().keys()
    name = environment.get("MODEL_PROVIDER") or settings.get("model_provider", "openai")
    provider = table_in(settings, "model_providers", str(name))
    if name != "openai" and not provider.get("requires_openai_auth"):
        if isinstance(key := provider.get("env_key"), str) and key not in given:
            raise TaskError(
                Code.HOST_UNAVAILABLE,
                f"Codex needs {key}. Add it to {keys} and to the worker's pass_env.",
            )
        return {}
    if (folder / "auth.json").exists():
        return {}
    if environment.keys() & {"CODEX_API_KEY", "OPENAI_API_KEY"}:
        return {"DEFAULT_AUTH_REQUEST": '{"methodId": "api-key"}'}
    raise TaskError(
        Code.HOST_UNAVAILABLE,
        f"Codex has no auth.json. Run `codex login`, or put OPENAI_API_KEY=... in {keys}.",
    )


def _variables_in_file() -> dict[str, str]:
    return {name: text or "" for name, text in dotenv_values(_users_folder() / ".env").items()}


def prepare_home(home: PrivateHome, rights: Rights) -> None:
    import tomlkit  # every runner loads this file, and only the daemon writes settings

    folder, private = _users_folder(), home.folder(".codex")
    for name in _SIGN_INS:
        home.link_sign_in(f".codex/{name}", folder / name)
    for name in _LINKED:
        home.link(f".codex/{name}", folder / name)
    if rights.is_denied:  # a rule can let a command out of its sandbox without asking
        home.remove(".codex/rules")
    home.link_each(".codex/skills", folder / "skills", but=[".system"])  # Codex rewrites that one
    home.link(".agents", Path.home() / ".agents")
    settings = {key: value for key, value in _users_settings().items() if key not in _DROPPED}
    settings = _anchored(settings, "") | _PRIVATE
    hooks = json_settings(folder / "hooks.json")
    bring(home, files_named_in([settings, hooks]), folder, ".codex")
    _carry_hook_trust(table_in(settings, "hooks", "state"), folder, private)
    home.write(".codex/config.toml", tomlkit.dumps(settings).encode())
    # This index holds absolute paths. In a copied home it would lead to the original.
    for index in private.glob("state_*.sqlite*"):
        index.unlink()


def _anchored(value: Any, setting: str) -> Any:
    """The same settings, with each path as the user's own Codex would read it."""
    if isinstance(value, dict):
        return {
            _expanded(key): _anchored(inner, f"{setting}.{key}".lstrip("."))
            for key, inner in value.items()
        }
    if isinstance(value, list):
        return [_anchored(each, setting) for each in value]
    if isinstance(value, str) and _PATH_SETTING.fullmatch(setting):
        return os.path.normpath(_users_folder() / _expanded(value))
    return _expanded(value) if isinstance(value, str) else value


def _expanded(text: str) -> str:
    return os.path.expanduser(text) if text == "~" or text.startswith("~/") else text


def _carry_hook_trust(state: dict[str, Any], folder: Path, private: Path) -> None:
    """Codex remembers that a hook is trusted by the path of its file."""
    for key in list(state):
        for start in {f"{folder}/", f"{folder.resolve()}/"}:
            if key.startswith(start):
                state[f"{private.resolve()}/{key.removeprefix(start)}"] = state[key]


def _users_settings() -> dict[str, Any]:
    config = _users_folder() / "config.toml"
    try:
        return tomllib.loads(config.read_text("utf-8-sig")) if config.exists() else {}
    except (OSError, ValueError) as error:
        raise TaskError(Code.HOST_UNAVAILABLE, f"Correct {config}: {error}.") from None


def _users_folder() -> Path:
    return users_folder("CODEX_HOME", ".codex")


PRESET = Preset(
    settings={
        "command": ["codex-acp"],
        "pass_env": ["CODEX_API_KEY", "OPENAI_API_KEY"],
        "env": {"NO_BROWSER": "1"},
        "description": "Codex: a coding agent with shell and file tools",
    },
    install="npm install -g @agentclientprotocol/codex-acp",
    prepare_home=prepare_home,
    further_variables=further_variables,
    stored_variables=(_variables_in_file,),
    agents_program="codex",
    has_own_sandbox=True,
    confined={"INITIAL_AGENT_MODE": "agent-full-access"},
    unconfined={"INITIAL_AGENT_MODE": "workspace-write"},
    denied=lambda _: {"INITIAL_AGENT_MODE": "read-only"},
)
