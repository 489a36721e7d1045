"""The environment variables that a child process is given. None gets the whole environment."""

import os
import re
from collections.abc import Iterable, Mapping

# Where this Python, and the user's other programs, find their shared libraries.
LOADER = ("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "DYLD_FALLBACK_LIBRARY_PATH")
BASIC = ("PATH", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "USER", "LOGNAME", "SHELL", *LOADER)
# What a child Python needs to find this package and the user's files.
PYTHON = ("PYTHONPATH", "PYTHONHOME", "PYTHONUSERBASE", "HOME", "LANG", "LC_ALL", *LOADER)

_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY")
# The way out of an office's network: its proxy, and the authority that signs for it.
NETWORK = (
    *_PROXIES,
    *map(str.lower, _PROXIES),
    "NODE_USE_ENV_PROXY",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NIX_SSL_CERT_FILE",
    "NODE_EXTRA_CA_CERTS",
    "NODE_USE_SYSTEM_CA",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "PIP_CERT",
    "UV_NATIVE_TLS",
    "CARGO_HTTP_CAINFO",
    "DENO_CERT",
    "AWS_CA_BUNDLE",
    "CODEX_CA_CERTIFICATE",
)

# What activating an environment sets. None is a secret, and none makes a program load code.
TOOLCHAINS = (
    "PATH",
    "VIRTUAL_ENV",
    "CONDA_PREFIX",
    "CONDA_DEFAULT_ENV",
    "PYENV_ROOT",
    "PYENV_VERSION",
    "NVM_BIN",
    "RBENV_VERSION",
    "GEM_HOME",
    "GEM_PATH",
    "JAVA_HOME",
    "GOROOT",
    "RUSTUP_HOME",
    "RUSTUP_TOOLCHAIN",
)

# Which registries and identity the user's tools have. A worker gets them without any login.
TOOL_SETTINGS = (
    *(f"GIT_{who}_{what}" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")),
    *(f"PIP_{name}" for name in ("INDEX_URL", "EXTRA_INDEX_URL", "FIND_LINKS", "NO_INDEX")),
    "PIP_TRUSTED_HOST",
    *(f"UV_{name}" for name in ("INDEX", "DEFAULT_INDEX", "INDEX_URL", "EXTRA_INDEX_URL")),
    "NPM_CONFIG_REGISTRY",
    "npm_config_registry",
    "YARN_NPM_REGISTRY_SERVER",
    "COREPACK_NPM_REGISTRY",
    "RUSTUP_DIST_SERVER",
    *("GOPROXY", "GOPRIVATE", "GONOPROXY", "GOSUMDB", "GONOSUMDB", "GOTOOLCHAIN"),
)

# Where the user's own agents keep their sign-in and settings, if not in the usual place.
AGENT_SETTINGS = (
    "CODEX_HOME",
    "OPENCODE_CONFIG",
    "OPENCODE_CONFIG_DIR",
    "XDG_CACHE_HOME",
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
    "XDG_STATE_HOME",
)

# Each moves an agent's conversations out of its private home.
SESSION_FOLDERS = (
    "HOME",
    "TMPDIR",
    "XDG_DATA_HOME",
    "DSH_HOME",
    "CODEX_HOME",
    "OPENCODE_DB",
    "CLAUDE_CONFIG_DIR",
    "GEMINI_CLI_HOME",
    "PI_CODING_AGENT_DIR",
)
_FOLDER_WORDS = ("HOME", "DIR", "DB", "LOG", "LOGS", "TMP", "TEMP", "TMPDIR", "CACHE", "STATE")
_LOGIN = re.compile(r"""(?<=http://)[^\s/"'<>]*@|(?<=https://)[^\s/"'<>]*@""")


def own(names: Iterable[str]) -> dict[str, str]:
    """Those that are set here."""
    return {name: os.environ[name] for name in names if name in os.environ}


def without_login(text: str) -> str:
    """Takes user and password out of each web address. A token often stands as the user."""
    return _LOGIN.sub("", text)


def tool_settings(given: Mapping[str, str]) -> dict[str, str]:
    return {name: without_login(given[name]) for name in TOOL_SETTINGS if given.get(name)}


def may_hold_history(name: str) -> bool:
    """Whether a program could keep state or logs where it points. Its name is the only sign."""
    is_only_read = name in (*NETWORK, *TOOLCHAINS, "OPENCODE_CONFIG_DIR")
    return not is_only_read and name.upper().rpartition("_")[2] in _FOLDER_WORDS
