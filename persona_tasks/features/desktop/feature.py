"""Desktop notices, as every program sees them."""

from msgspec import Struct

from persona_tasks.feature import Feature

SESSION = ("DBUS_SESSION_BUS_ADDRESS", "DISPLAY", "WAYLAND_DISPLAY", "XDG_RUNTIME_DIR")


class DesktopSettings(Struct, frozen=True):
    # whether a request for permission, or a question, shows on this machine's desktop
    desktop_notices: bool = True


FEATURE = Feature(settings=DesktopSettings, keys=SESSION)
