"""Says how to get bubblewrap working on this very system."""

import contextlib
import os
import platform
from pathlib import Path

from persona_tasks.system.paths import SYSTEM_FOLDERS

_INSTALLERS = {
    "debian": "apt install",
    "fedora": "dnf install",
    "rhel": "dnf install",
    "arch": "pacman -S",
    "suse": "zypper install",
    "alpine": "apk add",
}
_KERNEL_SETTINGS = Path("/proc/sys")
_CONTAINER_MARKS = {
    "/.dockerenv": "--security-opt seccomp=unconfined --security-opt apparmor=unconfined "
    "--security-opt systempaths=unconfined",
    "/run/.containerenv": "--security-opt unmask=ALL --security-opt label=disable",
}


def for_absence() -> str:
    system: dict[str, str] = {}
    with contextlib.suppress(OSError):
        system = platform.freedesktop_os_release()
    kinds = f"{system.get('ID', '')} {system.get('ID_LIKE', '')}".split()
    installer = next(filter(None, map(_INSTALLERS.get, kinds)), None)
    fix = f"Run: sudo {installer} bubblewrap." if installer else "Install the package bubblewrap."
    return f"The sandbox needs bubblewrap, and there is no bwrap in {SYSTEM_FOLDERS[0]}. {fix}"


def for_failure(said: str, program: str) -> str:
    return f"The sandbox cannot start ({said[:200]}). {_fix(program)}"


def _fix(program: str) -> str:
    for mark, flags in _CONTAINER_MARKS.items():
        if os.path.exists(mark):
            return f"This is a container. Start it with: {flags}."
    if _setting("kernel.apparmor_restrict_unprivileged_userns") == "1":
        rule = f"abi <abi/4.0>, profile bwrap {program} flags=(unconfined) {{ userns, }}"
        return (
            f"AppArmor restricts user namespaces. Run: echo '{rule}' | "
            "sudo tee /etc/apparmor.d/bwrap && sudo apparmor_parser -r /etc/apparmor.d/bwrap."
        )
    for name, value in (
        ("kernel.unprivileged_userns_clone", 1),
        ("user.max_user_namespaces", 15_000),
    ):
        if _setting(name) == "0":
            return f"User namespaces are turned off. Run: sudo sysctl -w {name}={value}."
    return "If the daemon runs in another sandbox, run `persona-tasks restart` in a plain shell."


def _setting(name: str) -> str | None:
    path = _KERNEL_SETTINGS.joinpath(*name.split("."))
    return path.read_text().strip() if os.access(path, os.R_OK) else None
