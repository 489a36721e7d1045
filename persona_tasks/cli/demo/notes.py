"""The demo's notes, and what its agent makes of them."""

import re
import struct
import zlib

OUTPUT_NAME, CHART_NAME = "open-items.md", "chart.png"

NOTES = {
    "check.sh": f"""\
open=$(cat launch.md office.md review.md | grep -c -F -e '- [ ]')
listed=$(grep -c -F -e '- [ ]' {OUTPUT_NAME})
echo "$listed of $open open items are listed"
[ "$listed" = "$open" ]
""",
    "launch.md": "# Launch\n- [x] Pick a date\n- [ ] Write the announcement\n- [ ] Test it\n",
    "office.md": "# Office\n- [x] Order chairs\n- [ ] Renew the lease\n",
    "finance/budget.md": "# Budget\nChairs cost 1,200, and the lease 9,000.\n",
    "review.md": "# 项目评审\n- [ ] 明天下午三点开评审会\n",
}

_WIDTH, _BAR, _GAP = 480, 36, 16
_BLUE, _GREY = b"\x3b\x5b\xdb", b"\xf3\xf4\xf7"


def open_items(text: str) -> list[str]:
    return re.findall(r"^\s*[-*] \[ \] (.+)$", text, re.MULTILINE)


def bar_chart(counts: list[int]) -> bytes:
    """A PNG with one horizontal bar for each count."""

    def rows(length: int, height: int) -> bytes:
        return (b"\0" + _GREY * _GAP + _BLUE * length + _GREY * (_WIDTH - _GAP - length)) * height

    unit = (_WIDTH - 2 * _GAP) // max([1, *counts])
    pixels = rows(0, _GAP) + b"".join(rows(unit * n, _BAR) + rows(0, _GAP) for n in counts)
    header = struct.pack(">2I5B", _WIDTH, _GAP + len(counts) * (_BAR + _GAP), 8, 2, 0, 0, 0)
    chunks = (b"IHDR" + header, b"IDAT" + zlib.compress(pixels), b"IEND")
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in chunks
    )
