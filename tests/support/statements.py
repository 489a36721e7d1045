"""Prints the place of each string in the package that this Python's SQLite can compile.

A string may be a statement, a clause or a condition, so it is tried as each, on every table.
"""

import ast
import contextlib
import re
import sqlite3
from pathlib import Path

import persona_tasks

PACKAGE = Path(persona_tasks.__file__).parent
KEYWORD = re.compile(r"\b(?:SELECT|INSERT|REPLACE|UPDATE|DELETE|CREATE|WHERE|AND|IN|IS|json_\w+)\b")


def readings(node):
    """An f-string's holes are filled with a value, with a table and with nothing."""
    match node:
        case ast.Constant(str(text)):
            yield text
        case ast.JoinedStr(parts):
            for filling in ("1", "lessons", ""):
                yield "".join(p.value if isinstance(p, ast.Constant) else filling for p in parts)


def compiles(db, statement):
    try:
        db.execute(f"EXPLAIN {statement}")
    except sqlite3.ProgrammingError:  # it has compiled, and lacks only its values
        return True
    except sqlite3.OperationalError:
        return False
    return True


def main(db):
    for migration in sorted(PACKAGE.rglob("migrations/*.sql"), key=lambda path: path.name):
        db.executescript(migration.read_text("utf-8"))
    tables = [name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
    leads = ["", *(f"SELECT * FROM {name} {word} " for name in tables for word in ("", "WHERE"))]
    for path in PACKAGE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            for text in filter(KEYWORD.search, readings(node)):
                if any(compiles(db, lead + text) for lead in leads):
                    print(f"{path.relative_to(PACKAGE)}:{node.lineno} {text!r}")


if __name__ == "__main__":
    with contextlib.closing(sqlite3.connect(":memory:")) as connection:
        main(connection)
