"""Writes schema/ and the generated pages of docs/reference/. --check fails if one is stale."""

import sys
from pathlib import Path

from scripts import reference, schemas

ROOT = Path(__file__).parent.parent


def main() -> None:
    wanted = {f"schema/{name}": text for name, text in schemas.files().items()}
    wanted |= {f"docs/reference/{name}": text for name, text in reference.pages().items()}
    for name, text in wanted.items():
        path = ROOT / name
        if "--check" not in sys.argv:
            path.write_text(text, "utf-8")
        elif not path.exists() or path.read_text("utf-8") != text:
            sys.exit(f"{name} is stale. Run scripts/generate.")


if __name__ == "__main__":
    main()
