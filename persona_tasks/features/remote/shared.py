"""What both ends of the link work out in the same way."""

import hashlib
import ipaddress
from importlib.metadata import version
from urllib.parse import urlsplit

from persona_tasks.contract import ids
from persona_tasks.features.remote.contract import PROTOCOL


def own_version() -> str:
    return f"protocol {PROTOCOL} (persona-tasks {version('persona-tasks')})"


def machine_id_of(key: str) -> str:
    """The key is the machine's secret. This name for it may be seen, in Temporal too."""
    return ids.digest("machine", key)[:32]


def upload_digest(task_id: str, part: str, offset: int, data: bytes) -> str:
    digest = hashlib.sha256(f"{task_id} {part} {offset} ".encode())
    digest.update(data)
    return digest.hexdigest()


def is_exposed(url: str) -> bool:
    """Whether prompts and tokens would cross a network in the clear."""
    address = urlsplit(url)
    if address.scheme == "https" or address.hostname == "localhost":
        return False
    try:
        return not ipaddress.ip_address(address.hostname or "").is_loopback
    except ValueError:
        return True
