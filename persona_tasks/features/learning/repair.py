"""Learning's tables in a salvage and a restore."""

from persona_tasks.archive import provenance
from persona_tasks.archive.catalogue.database import Db

_TABLES = """
goals reflections rings signals lessons evidence events changes distillations forget_requests links
uses recalled exposures learning_calls unexamined candidates trials trial_runs later_tasks
edit_conflicts
""".split()  # noqa: SIM905


def copy_tables(old: Db, new: Db) -> bool:
    """All of them or, if one cannot be read, none."""
    present = {name for (name,) in old.execute("SELECT name FROM sqlite_schema")}
    provenance.edges(old)  # without these, a lesson would outlive its forgotten source
    contents = {}
    for table in filter(present.__contains__, (*_TABLES, "lesson_words")):  # an older one has fewer
        stored = [column["name"] for column in old.execute(f"PRAGMA table_info({table})")]
        columns = ["rowid", *stored] if table == "lesson_words" else stored
        names = ", ".join(columns)
        insert = f"INSERT OR IGNORE INTO {table} ({names}) VALUES ({', '.join('?' * len(columns))})"
        contents[insert] = list(map(tuple, old.execute(f"SELECT {names} FROM {table}")))
    for insert, values in contents.items():
        new.executemany(insert, values)
    return True


def lasting_records(db: Db) -> dict[str, set[str]]:
    # A ring's signal goes when its verdict is taken back.
    signals = "signals WHERE json_extract(body, '$.ringId') IS NULL"
    sources = {"lessons": "lessons", "goals": "goals", "rings": "rings", "signals": signals}
    return {
        kind: {each for (each,) in db.execute(f"SELECT id FROM {source}")}
        for kind, source in sources.items()
    }


def cancel_trials(db: Db) -> None:
    db.execute(
        "UPDATE trials SET body = json_set(body, '$.state', 'cancelled') WHERE state = 'running'"
    )
