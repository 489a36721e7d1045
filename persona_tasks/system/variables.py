"""The environment variables that a child process is given. None gets the whole environment."""

import os
from collections.abc import Iterable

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


def own(names: Iterable[str]) -> dict[str, str]:
    """Those that are set here."""
    return {name: os.environ[name] for name in names if name in os.environ}


def may_hold_history(name: str) -> bool:
    """Whether a program could keep state or logs where it points. Its name is the only sign."""
    is_only_read = name in (*NETWORK, *TOOLCHAINS, "OPENCODE_CONFIG_DIR")
    return not is_only_read and name.upper().rpartition("_")[2] in _FOLDER_WORDS
