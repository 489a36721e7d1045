"""Small files in the formats that lessons are imported from."""

PRINCIPLES = """\
### P007: Pin the 字体 package
category: config
why: An update moved every line break: twice.
generalize: Pin what decides the layout.
reviewer: the night shift
---
Pin it in the lock file.
Check the PDF afterwards.

### P012: Test the restore
source: 2031-04-02
generalize: A copy counts once it has been read back.
---
Restore one backup each month.
"""

PATTERNS = """\
# Debugging

## Free a port that is taken
context: A server will not start
tags: [ports，端口]
---
```sh
## who listens
ss -ltnp
```

### Then

Stop it.
"""

SKILL = """\
---
name: tidy-logs
description: Use when logs fill the disk.
license: MIT
metadata:
  version: "1.0"
---

# Tidy the logs

Run scripts/tidy.sh.

---

Then check the disk.
"""


def write_files(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder
