"""Where each language keeps its settings, toolchains and caches, and what a worker gets of them."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

from persona_tasks.runner.private_home import PrivateHome
from persona_tasks.runner.user_tools import git
from persona_tasks.runner.user_tools.stripping import without_credentials

_SUPPORT, _CACHES = "Library/Application Support", "Library/Caches"

# Copied without their credentials. All names start from a home folder.
_SETTINGS = (
    ".config/pip/pip.conf",
    ".pip/pip.conf",
    f"{_SUPPORT}/pip/pip.conf",
    ".config/uv/uv.toml",
    ".config/pypoetry/config.toml",
    ".config/pdm/config.toml",
    ".condarc",
    ".npmrc",
    ".yarnrc",
    ".yarnrc.yml",
    ".bunfig.toml",
    ".config/pnpm/rc",
    ".cargo/config.toml",
    ".cargo/config",
    ".config/go/env",
    f"{_SUPPORT}/go/env",
    ".m2/settings.xml",
    ".m2/toolchains.xml",
    ".gradle/gradle.properties",
    ".gradle/init.gradle",
    ".gradle/init.gradle.kts",
    ".gradle/init.d/*",
    ".config/mise/config.toml",
)
# Linked, and read-only in the sandbox.
_TOOLCHAINS = (
    ".pyenv",
    ".python-version",
    ".local/share/uv/python/*",
    ".conda/envs",
    ".nvm",
    ".volta",
    ".local/share/fnm",
    ".rustup",
    ".cargo/bin/*",
    "sdk",
    ".sdkman",
    ".jdks",
    ".jenv",
    ".asdf",
    ".tool-versions",
    ".local/share/mise/installs",
    ".local/state/mise/trusted-configs",
    ".rbenv",
)
# Each starts as the user's, and what a task adds goes with the task.
_PACKAGES = (
    ".cache/pip",
    ".cache/uv",
    ".cache/pypoetry/cache",
    ".cache/pypoetry/artifacts",
    ".npm/_cacache",
    ".cache/node/corepack",
    ".cache/yarn",
    ".yarn/berry/cache",
    ".local/share/pnpm/store",
    ".bun/install/cache",
    ".cache/ms-playwright",
    ".cargo/registry",
    ".cargo/git",
    "go/pkg/mod",
    ".cache/go-build",
    ".m2/repository",
    ".m2/wrapper",
    ".gradle/caches",
    ".gradle/wrapper",
    ".gradle/jdks",
    *(f"{_CACHES}/{name}" for name in ("pip", "go-build") if sys.platform == "darwin"),
)
# A variable that moves one of those places. The more exact one comes first.
MOVED_BY = {
    "PIP_CONFIG_FILE": ".pip/pip.conf",
    "PIP_CACHE_DIR": ".cache/pip",
    "UV_CONFIG_FILE": ".config/uv/uv.toml",
    "UV_CACHE_DIR": ".cache/uv",
    "NPM_CONFIG_USERCONFIG": ".npmrc",
    "NPM_CONFIG_CACHE": ".npm",
    "npm_config_cache": ".npm",
    "CARGO_HOME": ".cargo",
    "RUSTUP_HOME": ".rustup",
    "GOENV": ".config/go/env",
    "GOCACHE": ".cache/go-build",
    "GOMODCACHE": "go/pkg/mod",
    "GOPATH": "go",
    "GRADLE_USER_HOME": ".gradle",
    "GIT_CONFIG_GLOBAL": ".gitconfig",
    "XDG_CONFIG_HOME": ".config",
    "XDG_CACHE_HOME": ".cache",
    "XDG_DATA_HOME": ".local/share",
    "XDG_STATE_HOME": ".local/state",
}


def prepare_home(home: PrivateHome) -> None:
    git.copy_settings(home, {name: _users(name) for name in git.FILES})
    for name, original in _found(_SETTINGS):
        if original.is_file() and os.access(original, os.R_OK):
            home.copy(name, original, without_credentials(original))
    for name, original in _found(_TOOLCHAINS):
        home.link(name, original)
    for name in _PACKAGES:
        home.cache(name, _users(name))
    for name, original in _found((".local/lib/python3*/site-packages",)):
        # What `pip install --user` put there, beside what the worker will.
        adding = f"import site; site.addsitedir({str(original)!a})\n"
        home.write(f"{name}/users-packages.pth", adding.encode())


def _found(names: tuple[str, ...]) -> Iterator[tuple[str, Path]]:
    """Each that the user has, by its name in a home. A name may hold a `*`."""
    for name in names:
        if "*" not in name:
            if os.path.exists(_users(name)):
                yield name, _users(name)
            continue
        folder = name.partition("*")[0].rpartition("/")[0]
        for original in sorted(_users(folder).glob(name.removeprefix(f"{folder}/"))):
            yield f"{folder}/{original.relative_to(_users(folder))}", original


def _users(name: str) -> Path:
    for variable, usual in MOVED_BY.items():
        if f"{name}/".startswith(f"{usual}/"):
            moved = os.environ.get(variable, "").partition(os.pathsep)[0]
            if os.path.isabs(moved):
                return Path(moved + name.removeprefix(usual))
    return Path.home() / name
