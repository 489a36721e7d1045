"""Looks for text in files, as someone who knows their formats would."""

import contextlib
import os
import sqlite3
import tempfile
from pathlib import Path

import zstandard

FRAME_MAGIC = b"\x28\xb5\x2f\xfd"


def decodings(data):
    yield data
    start = -1
    while (start := data.find(FRAME_MAGIC, start + 1)) >= 0:
        with contextlib.suppress(zstandard.ZstdError):
            yield zstandard.ZstdDecompressor().decompressobj().decompress(memoryview(data)[start:])


def search_terms(path, data):
    """FTS5 stores a term without the start that it shares with the one before."""
    if path.parent.name != "search":
        return ""
    with tempfile.TemporaryDirectory() as folder, contextlib.suppress(sqlite3.Error):
        copy = Path(folder, "shard")
        copy.write_bytes(data)
        with contextlib.closing(sqlite3.connect(copy)) as db:
            db.execute("CREATE VIRTUAL TABLE temp.terms USING fts5vocab(main, words, row)")
            return " ".join(term for (term,) in db.execute("SELECT term FROM terms"))
    return ""


def files_holding(text, *folders):
    """The files that have `text` in their name, their bytes or any zstd frame within them."""
    found = []
    for folder in folders:
        for parent, _, names in os.walk(folder):
            for path in (Path(parent, name) for name in names):
                with contextlib.suppress(FileNotFoundError):
                    data = path.read_bytes() if path.is_file() and not path.is_symlink() else b""
                    if (
                        text in path.name
                        or text in search_terms(path, data)
                        or any(text.encode() in each for each in decodings(data))
                    ):
                        found.append(path)
    return found
