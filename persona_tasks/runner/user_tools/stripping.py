"""A tool's settings file as a worker may have it: with the registries, without the credentials."""

import json
import re
import tomllib
from pathlib import Path
from typing import Any

from persona_tasks.system.variables import without_login

_CREDENTIAL = re.compile(
    r"auth(?!or)|authoriz|token|passw|passphrase|secret|credential|username|(?<!host)key|headers",
    re.I,
)
# These name a folder of the user's to write to. Without them, a tool uses the private home.
_OWN_FOLDER = re.compile(
    r"cache|cache[-_]?(dir|folder)|prefix|store-dir|global[-_]?folder|target-dir|logs?(-dir)?"
    r"|pkgs_dirs|gopath|gobin|gocache|gomodcache",
    re.I,
)
# The name, as in `name = value`, `name "value"` or npm's `//host/:name=value`.
_NAME = re.compile(r"""\s*[#;]*\s*["']?(?://\S*/?:)?([\w.@-]+)""")
_CALL = re.compile(r"""\b(password|username|token|secret|value)\b(\s*[=(]?\s*)(["']).*?\3""", re.I)
_ELEMENT = re.compile(
    r"<!--.*?-->|<(servers|localRepository|username|[\w.-]*(?:passw|passphrase|token|secret|key)"
    r"[\w.-]*)(?:\s[^>/]*)?>.*?</\1\s*>",
    re.I | re.S,
)
_USERS_HOME = re.compile(r"""(?<![^\s="'>])(?:~|\$\{(?:HOME|env\.HOME|user\.home)\})(?=/)""")


def without_credentials(path: Path) -> bytes:
    """For a file that cannot be read, a line that makes the tool fail, as the user's own would."""
    try:
        text = path.read_text("utf-8-sig", "surrogateescape")
        text = _USERS_HOME.sub(lambda _: str(Path.home()), without_login(text))
        return _stripped(text, path).encode(errors="surrogateescape")
    except ValueError:
        return f"persona-tasks cannot read {str(path)!a}, so correct that file\n".encode()


def _stripped(text: str, path: Path) -> str:
    if path.suffix == ".toml" or path.name == "config":
        import tomlkit  # these two load slowly, and most homes need neither

        return tomlkit.dumps(_kept(tomllib.loads(text)))
    if path.suffix == ".yml" or path.name == ".condarc":
        import yaml

        try:
            return json.dumps(_kept(yaml.safe_load(text) or {}), indent=2, default=str)
        except yaml.YAMLError:
            raise ValueError from None
    if path.suffix == ".xml":
        return _ELEMENT.sub("", text)
    if path.suffix in (".gradle", ".kts"):
        return _CALL.sub(r"\1\2\3\3", text)
    lines = re.findall(r"(?:\\\n|.)*\n?", text)  # a backslash continues a line
    return "".join(line for line in lines if not _is_dropped(line))


def _kept(value: Any) -> Any:
    if isinstance(value, dict):
        return {
            name: _kept(inner)
            for name, inner in value.items()
            if isinstance(inner, dict) or not _is_dropped_name(str(name))
        }
    return list(map(_kept, value)) if isinstance(value, list) else value


def _is_dropped(line: str) -> bool:
    if line.lstrip().startswith(("#", ";", "!")):  # an old token is often left as a comment
        return True
    name = _NAME.match(line)
    is_address = bool(name and (name[1].startswith("@") or line[name.end() :].startswith("://")))
    return bool(name and not is_address and _is_dropped_name(name[1]))


def _is_dropped_name(name: str) -> bool:
    return bool(_CREDENTIAL.search(name) or _OWN_FOLDER.fullmatch(name))
