"""Gives a known agent the user's sign-in and settings, but none of their history."""

import os
import shutil
import tomllib
from pathlib import Path

from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.settings import AcpWorker


def sign_in(worker: AcpWorker, environment: dict[str, str]) -> dict[str, str]:
    """Further variables that it needs to sign in. Raises if it is known that it cannot."""
    if worker.preset != "codex" or worker.shares_history:  # OpenCode has models without a key
        return {}
    config = _codex_folder() / "config.toml"
    try:
        settings = tomllib.loads(config.read_text("utf-8-sig")) if config.exists() else {}
    except (OSError, ValueError) as error:
        raise TaskError(Code.HOST_UNAVAILABLE, f"Correct {config}: {error}.") from None
    match settings:
        case {"model_provider": str(name), "model_providers": dict(known)}:
            provider = known.get(name)
        case _:
            provider = None
    if isinstance(provider, dict) and not provider.get("requires_openai_auth"):
        key = provider.get("env_key")
        if isinstance(key, str) and key not in environment:
            raise TaskError(
                Code.HOST_UNAVAILABLE,
                f"Codex needs {key}. Add it to keys.env and to the worker's pass_env.",
            )
        return {}
    if (_codex_folder() / "auth.json").exists():
        return {}
    if environment.keys() & {"CODEX_API_KEY", "OPENAI_API_KEY"}:
        return {"DEFAULT_AUTH_REQUEST": '{"methodId": "api-key"}'}
    raise TaskError(
        Code.HOST_UNAVAILABLE,
        "Codex has no auth.json. Run `codex login`, or put OPENAI_API_KEY=... in keys.env.",
    )


def furnish(worker: AcpWorker, home: Path) -> None:
    """A sign-in is linked, so that a token which the worker refreshes is the user's too."""
    if worker.preset == "codex":
        _link(_codex_folder() / "auth.json", home / ".codex/auth.json")
        if (config := _codex_folder() / "config.toml").exists():
            shutil.copyfile(config, home / ".codex/config.toml")  # Codex writes to it
        # This index holds absolute paths. In a copied home it would lead to the original.
        for index in home.glob(".codex/state_*.sqlite*"):
            index.unlink()
    elif worker.preset == "opencode":
        for variable, default, name in (
            ("XDG_DATA_HOME", ".local/share", "opencode/auth.json"),
            ("XDG_CONFIG_HOME", ".config", "opencode"),
            ("XDG_CACHE_HOME", ".cache", "opencode"),
        ):
            _link(_users_folder(variable, default) / name, home / default / name)


def _codex_folder() -> Path:
    return _users_folder("CODEX_HOME", ".codex")


def _users_folder(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / default)


def _link(original: Path, link: Path) -> None:
    link.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if original.exists() and not os.path.lexists(link):
        link.symlink_to(original)
